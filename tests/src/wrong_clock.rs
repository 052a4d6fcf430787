//! A wall clock for one daemon, through libfaketime.

use std::{fs, path::PathBuf, time::SystemTime};

use crate::{Lab, Setup, skipped_outside_ci};

pub struct WrongClock {
    library: PathBuf,
    file: PathBuf,
}

impl WrongClock {
    /// It starts right.
    pub fn new(lab: &Lab) -> Option<Self> {
        let folders = fs::read_dir("/usr/lib").unwrap().flatten();
        let mut libraries = folders.map(|folder| folder.path().join("faketime/libfaketimeMT.so.1"));
        let Some(library) = libraries.find(|library| library.exists()) else {
            skipped_outside_ci("it needs Debian's libfaketime");
            return None;
        };
        Some(Self { library, file: lab.new_folder("clock").join("offset") })
            .inspect(|clock| clock.put_ahead(0))
    }

    pub fn give_to(&self, host: Setup) -> Setup {
        let flags = ["FAKETIME_NO_CACHE", "FAKETIME_DONT_FAKE_MONOTONIC", "NO_FAKE_STAT"];
        let host = host.env("LD_PRELOAD", &self.library).env("FAKETIME_TIMESTAMP_FILE", &self.file);
        flags.into_iter().fold(host, |host, flag| host.env(flag, "1"))
    }

    pub fn put_ahead(&self, seconds: i64) {
        let draft = self.file.with_extension("new");
        fs::write(&draft, format!("{seconds:+}\n")).unwrap();
        fs::rename(draft, &self.file).unwrap();
    }

    pub fn set_to(&self, seconds_since_1970: i64) {
        self.put_ahead(seconds_since_1970 - SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64);
    }
}
