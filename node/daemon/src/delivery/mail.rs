//! Mail, through the SMTP server in this host's configuration or else through its `sendmail`.

use std::{
    fmt, io,
    net::IpAddr,
    path::{Path, PathBuf},
    process::Stdio,
    time::{Duration, SystemTime},
};

use gpushare_api::{Failure, FailureKind};
use gpushare_core::{Parcel, Undelivered};
use lettre::{
    Address, Message, SmtpTransport, Transport,
    message::{
        Body, Mailbox,
        header::{ContentType, HeaderName, HeaderValue},
    },
    transport::smtp::{
        self,
        authentication::Credentials,
        client::{Certificate, Tls, TlsParameters},
        extension::ClientId,
        response::Category,
    },
};
use serde::Deserialize;
use tokio::{io::AsyncWriteExt, process::Command};

use super::{for_good, for_now, heading, plain};

/// A server may scan a mail for long before it answers, and has it by then. Giving up sooner would send it again.
const STEP_TIME: Duration = Duration::from_secs(120);

const FOOTER: &str = "-- \n`gpushare me` chooses which notices you get, and where.";

/// The table `[mail]`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MailSettings {
    server: String,
    port: Option<u16>,
    security: Option<Security>,
    from: String,
    user: Option<String>,
    password: Option<String>,
    /// A certificate authority besides the system's.
    ca_file: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Security {
    Starttls,
    Tls,
    None,
}

impl fmt::Debug for MailSettings {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("MailSettings").field("server", &self.server).finish_non_exhaustive()
    }
}

impl MailSettings {
    pub fn has_password(&self) -> bool {
        self.password.is_some()
    }
}

pub struct Smtp {
    transport: SmtpTransport,
    from: Mailbox,
}

impl Smtp {
    /// Relative paths are from `folder`.
    pub fn new(settings: MailSettings, folder: &Path) -> Result<Self, Failure> {
        let refuse = |cause: String, next_step: &str| {
            FailureKind::Invalid.because(format!("in [mail], {cause}"), next_step)
        };
        let MailSettings { server, port, security, from, user, password, ca_file } = settings;
        let address = server.parse::<IpAddr>().ok();
        if address.is_none() && !gpushare_crdt::records::is_host_name(&server) {
            return Err(refuse(
                "`server` is not a host's name".into(),
                "write it like smtp.example.edu, with any port in `port`",
            ));
        }
        let is_local = server == "localhost" || address.is_some_and(|address| address.is_loopback());
        let security = security.unwrap_or(match port {
            Some(smtp::SUBMISSIONS_PORT) => Security::Tls,
            _ if is_local => Security::None,
            _ => Security::Starttls,
        });
        let tls = || {
            let mut parameters = TlsParameters::builder(server.clone());
            if let Some(path) = ca_file.as_ref().map(|path| folder.join(path)) {
                let pem =
                    gpushare_web::read_pem(&path).map_err(|error| format!("{}: {error}", path.display()))?;
                parameters = parameters.add_root_certificate(Certificate::from_pem(&pem)?);
            }
            Ok::<_, Box<dyn std::error::Error>>(parameters.build()?)
        };
        let tls =
            || tls().map_err(|error| refuse(format!("TLS cannot be set up ({error})"), "check `ca_file`"));
        let (tls, usual_port) = match security {
            Security::Starttls => (Tls::Required(tls()?), smtp::SUBMISSION_PORT),
            Security::Tls => (Tls::Wrapper(tls()?), smtp::SUBMISSIONS_PORT),
            Security::None => (Tls::None, smtp::SMTP_PORT),
        };
        let transport = SmtpTransport::builder_dangerous(&server)
            .port(port.unwrap_or(usual_port))
            .tls(tls)
            .timeout(Some(STEP_TIME));
        let transport = match (user, password) {
            (None, None) => transport,
            (Some(_), Some(_)) if security == Security::None && !is_local => {
                return Err(refuse(
                    "the password would travel in the clear".into(),
                    "set `security` to starttls or tls",
                ));
            }
            (Some(user), Some(password)) => transport.credentials(Credentials::new(user, password)),
            _ => return Err(refuse("`user` and `password` go together".into(), "give both or neither")),
        };
        let from: Mailbox = from.parse().map_err(|_| {
            refuse(
                "`from` is not a mail address".into(),
                "write it like gpus@example.edu, with any name before <it> in double quotes",
            )
        })?;
        // lettre would greet as 127.0.0.1, which some relays turn away.
        let own = nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned();
        let is_whole = own.contains('.') && !own.starts_with("localhost");
        let name = ClientId::Domain(if is_whole { own } else { from.email.domain().into() });
        Ok(Self { transport: transport.hello_name(name).build(), from })
    }

    pub(super) fn send(&self, address: &str, parcel: &Parcel) -> Result<(), Undelivered> {
        let to: Address = address
            .parse()
            .map_err(|_| for_good("that is no whole address; give one with `gpushare me --mail`"))?;
        self.transport.send(&message(self.from.clone(), to, parcel)?).map(drop).map_err(|error| {
            // A refused login is the host's fault, and may be mended.
            let is_about_login = error.status().is_some_and(|code| code.category == Category::Unspecified3);
            if error.is_permanent() && !is_about_login { for_good(error) } else { for_now(error) }
        })
    }
}

fn message(
    from: Mailbox,
    to: Address,
    Parcel { errand, letter, .. }: &Parcel,
) -> Result<Message, Undelivered> {
    let sent = SystemTime::UNIX_EPOCH + Duration::from_millis(letter.sent.millis().max(0) as u64);
    Message::builder()
        .message_id(Some(format!("<{errand:016x}.gpushare@{}>", from.email.domain())))
        .from(from)
        .to(to.into())
        .date(sent)
        .subject(format!("[gpushare] {}", heading(letter)))
        .raw_header(HeaderValue::new(
            HeaderName::new_from_ascii_str("Auto-Submitted"),
            "auto-generated".into(),
        ))
        .header(ContentType::TEXT_PLAIN)
        .body(format!("{}\n\n{FOOTER}\n", plain(&letter.text)))
        .map_err(for_good)
}

/// It also takes a bare user name, for local mail, and fills in the sender.
pub(super) async fn through_sendmail(host: &str, address: &str, parcel: &Parcel) -> Result<(), Undelivered> {
    let subject: String =
        heading(&parcel.letter).chars().map(|c| if c.is_ascii() { c } else { '?' }).take(200).collect();
    // Encoded where a line is too long for mail.
    let body = Body::new(format!("{}\n\n{FOOTER}\n", plain(&parcel.letter.text)));
    let text = format!(
        "To: {address}\nSubject: [gpushare] {subject}\nMessage-ID: <{:016x}.gpushare@{host}>\n\
         Auto-Submitted: auto-generated\nMIME-Version: 1.0\n\
         Content-Type: text/plain; charset=utf-8\nContent-Transfer-Encoding: {}\n\n{}",
        parcel.errand,
        body.encoding(),
        String::from_utf8_lossy(body.as_ref()).replace("\r\n", "\n")
    );
    let program = gpushare_runner::program::find("sendmail".as_ref(), std::env::var_os("PATH").as_deref());
    let run = async {
        let mut sendmail = Command::new(program.unwrap_or(PathBuf::from("/usr/sbin/sendmail")))
            .args(["-i", "--", address])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()?;
        sendmail.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?.write_all(text.as_bytes()).await?;
        sendmail.wait().await
    };
    match run.await {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(for_now(format!("sendmail on {host} ended with {status}"))),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            Err(for_now(format!("{host} has no sendmail, and no [mail] in its config.toml")))
        }
        Err(error) => Err(for_now(format!("sendmail on {host}: {error}"))),
    }
}

#[cfg(test)]
mod tests {
    use std::{
        io::{BufRead, BufReader, Write},
        net::TcpListener,
    };

    use super::*;

    #[test]
    fn a_server_is_greeted_with_a_name() {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let settings = format!(
            "server = '127.0.0.1'\nport = {}\nfrom = 'gpus@lab.test'",
            server.local_addr().unwrap().port()
        );
        let smtp = Smtp::new(toml::from_str(&settings).unwrap(), Path::new("/")).unwrap();
        let client = std::thread::spawn(move || smtp.transport.test_connection().is_ok());
        let (mut stream, _) = server.accept().unwrap();
        stream.write_all(b"220 ready\r\n").unwrap();
        let greeting = BufReader::new(stream).lines().next().unwrap().unwrap();
        assert!(
            greeting.starts_with("EHLO ") && greeting.contains('.') && !greeting.contains('['),
            "{greeting}"
        );
        assert!(!client.join().unwrap());
    }
}
