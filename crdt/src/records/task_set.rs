//! A set of an array's task numbers, small enough to sit in one record however it is scattered.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::limits::TASKS;

const AS_RUNS: u8 = 0;
const AS_BITS: u8 = 1;

/// Written as `0-3,7`. In a ledger it is runs or a bitmap, whichever is shorter.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TaskSet {
    /// First and last of each run, in order, with a gap between any two.
    runs: Vec<(u32, u32)>,
}

impl TaskSet {
    pub fn len(&self) -> u32 {
        self.runs.iter().map(|(first, last)| last - first + 1).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub fn contains(&self, task: u32) -> bool {
        self.first_from(task) == Some(task)
    }

    /// The lowest member that is at least `task`.
    pub fn first_from(&self, task: u32) -> Option<u32> {
        self.runs.get(self.runs.partition_point(|&(_, last)| last < task)).map(|&(first, _)| first.max(task))
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.runs.iter().flat_map(|&(first, last)| first..=last)
    }

    pub fn insert(&mut self, task: u32) {
        self.insert_run(task, task);
    }

    fn insert_run(&mut self, first: u32, last: u32) {
        let from = self.runs.partition_point(|&(_, end)| end + 1 < first);
        let to = self.runs.partition_point(|&(start, _)| start <= last + 1);
        let touched = &self.runs[from..to];
        let merged = touched.iter().fold((first, last), |all, run| (all.0.min(run.0), all.1.max(run.1)));
        self.runs.splice(from..to, [merged]);
    }

    /// Whether it was there.
    pub fn remove(&mut self, task: u32) -> bool {
        let at = self.runs.partition_point(|&(_, last)| last < task);
        let Some(&(first, last)) = self.runs.get(at).filter(|(first, _)| *first <= task) else {
            return false;
        };
        let rest = [(first < task).then(|| (first, task - 1)), (task < last).then(|| (task + 1, last))];
        self.runs.splice(at..=at, rest.into_iter().flatten());
        true
    }

    /// Takes out and returns the members from `task` up.
    pub fn split_off(&mut self, task: u32) -> Self {
        let had_it = self.remove(task);
        let mut upper =
            Self { runs: self.runs.split_off(self.runs.partition_point(|&(first, _)| first < task)) };
        upper.extend(had_it.then_some(task));
        upper
    }

    fn to_bytes(&self) -> Vec<u8> {
        let (mut runs, mut end) = (vec![AS_RUNS], 0);
        for &(first, last) in &self.runs {
            for number in [first - end, last - first] {
                leb128::write::unsigned(&mut runs, number.into()).expect("a vector takes any write");
            }
            end = last;
        }
        let bitmap_bytes = end as usize / 8 + 2;
        if runs.len() <= bitmap_bytes {
            return runs;
        }
        let mut bits = vec![0; bitmap_bytes];
        bits[0] = AS_BITS;
        self.iter().for_each(|task| bits[1 + task as usize / 8] |= 1 << (task % 8));
        bits
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let mut set = Self::default();
        match bytes.split_first()? {
            (&AS_BITS, bits) if bits.len() <= TASKS as usize / 8 => {
                set.extend(
                    (0..bits.len() as u32 * 8).filter(|task| bits[*task as usize / 8] >> (task % 8) & 1 == 1),
                );
            }
            (&AS_RUNS, mut rest) => {
                let mut end = 0;
                while !rest.is_empty() {
                    let mut after = |start: u32| {
                        let number = leb128::read::unsigned(&mut rest).ok()?.checked_add(start.into())?;
                        u32::try_from(number).ok().filter(|&task| task < TASKS)
                    };
                    let first = after(end)?;
                    end = after(first)?;
                    set.insert_run(first, end);
                }
            }
            _ => return None,
        }
        Some(set)
    }
}

impl Extend<u32> for TaskSet {
    fn extend<I: IntoIterator<Item = u32>>(&mut self, tasks: I) {
        tasks.into_iter().for_each(|task| self.insert(task));
    }
}

impl FromIterator<u32> for TaskSet {
    fn from_iter<I: IntoIterator<Item = u32>>(tasks: I) -> Self {
        let mut set = Self::default();
        set.extend(tasks);
        set
    }
}

impl fmt::Display for TaskSet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (at, &(first, last)) in self.runs.iter().enumerate() {
            write!(f, "{}{first}", if at == 0 { "" } else { "," })?;
            if last > first {
                write!(f, "-{last}")?;
            }
        }
        Ok(())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("not a list of task numbers below {TASKS}")]
pub struct NotATaskSet;

impl FromStr for TaskSet {
    type Err = NotATaskSet;

    fn from_str(text: &str) -> Result<Self, NotATaskSet> {
        let number = |text: &str| text.parse().ok().filter(|&task| task < TASKS).ok_or(NotATaskSet);
        let run = |run: &str| {
            let (first, last) = run.split_once('-').unwrap_or((run, run));
            Some((number(first)?, number(last)?)).filter(|(first, last)| first <= last).ok_or(NotATaskSet)
        };
        let mut runs = text.split_terminator(',').map(run).collect::<Result<Vec<_>, _>>()?;
        runs.sort_unstable();
        let mut set = Self::default();
        runs.into_iter().for_each(|(first, last)| set.insert_run(first, last));
        Ok(set)
    }
}

impl Serialize for TaskSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match serializer.is_human_readable() {
            true => serializer.collect_str(self),
            false => serializer.serialize_bytes(&self.to_bytes()),
        }
    }
}

impl<'de> Deserialize<'de> for TaskSet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl de::Visitor<'_> for Visitor {
            type Value = TaskSet;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("task numbers such as 0-3,7")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<TaskSet, E> {
                text.parse().map_err(E::custom)
            }

            fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<TaskSet, E> {
                TaskSet::from_bytes(bytes).ok_or_else(|| E::custom(NotATaskSet))
            }
        }

        deserializer.deserialize_any(Visitor)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::encoding::{decode, encode};

    #[test]
    fn it_acts_as_a_set_and_reads_back_in_both_forms() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let (mut set, mut model) = (TaskSet::default(), BTreeSet::new());
        for _ in 0..3000 {
            let task = rng.random_range(0..80);
            match rng.random_range(0..50) {
                0 => assert!(set.split_off(task).iter().eq(model.split_off(&task))),
                1..20 => assert_eq!(set.remove(task), model.remove(&task)),
                _ => {
                    set.insert(task);
                    model.insert(task);
                }
            }
            assert!(set.iter().eq(model.iter().copied()));
            assert_eq!(set.first_from(task), model.range(task..).next().copied());
            assert_eq!(decode::<TaskSet>(&encode(&set)).unwrap(), set);
            assert_eq!(set.to_string().parse::<TaskSet>().unwrap(), set);
        }
    }

    #[test]
    fn its_size_is_bounded_however_scattered() {
        assert!(encode(&(0..TASKS).collect::<TaskSet>()).len() < 10);
        assert!(encode(&(0..TASKS).step_by(2).collect::<TaskSet>()).len() < TASKS as usize / 8 + 8);
        assert_eq!(TaskSet::from_bytes(&[AS_RUNS, 0, 0xff, 0xff, 0xff, 0xff, 0x0f]), None);
    }
}
