//! The benchmark's arguments and environment.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use crate::Outcome;

pub const TRACES: &str = "QUICKMARCH_TRACES";
pub const PLOTS: &str = "QUICKMARCH_PLOTS";
pub const USAGE: &str = "\
cargo bench -- [SECTION...] [--seeds FIRST-LAST] [--seconds S] [--only TEXT] [--alone]

  --seeds FIRST-LAST  the seeds of which means are taken (1-5)
  --seconds S         the length of every match on a steady profile, from 10 to 3600 (see each table)
  --only TEXT         only the network cases with this in their name, such as \"wifi, 8\"
  --alone             leave ggrs out of the network cases
  QUICKMARCH_TRACES   a folder with links/*.csv and commands/*.csv
  QUICKMARCH_PLOTS    the folder into which plots are written";

pub struct Options {
    sections: Vec<String>,
    pub seeds: RangeInclusive<u64>,
    pub length: Option<Duration>,
    pub only: String,
    pub alone: bool,
    pub traces: Option<PathBuf>,
    pub plots: Option<PathBuf>,
}

impl Options {
    pub fn read(sections: &[&str]) -> Outcome<Self> {
        let folder = |name| std::env::var_os(name).filter(|path| !path.is_empty()).map(Into::into);
        let mut options = Self {
            sections: Vec::new(),
            seeds: 1..=5,
            length: None,
            only: String::new(),
            alone: false,
            traces: folder(TRACES),
            plots: folder(PLOTS),
        };
        // Cargo adds this one.
        let mut args = std::env::args().skip(1).filter(|arg| arg != "--bench");
        while let Some(arg) = args.next() {
            match arg.as_str() {
                "--seeds" => {
                    let seeds = args.next().as_deref().and_then(seed_range);
                    options.seeds = seeds.ok_or("--seeds takes a range such as 6-10")?;
                }
                "--seconds" => {
                    let seconds = args.next().and_then(|text| text.parse().ok());
                    let seconds = seconds.filter(|seconds| (10..=3600).contains(seconds));
                    let seconds = seconds.ok_or("--seconds takes a number from 10 to 3600")?;
                    options.length = Some(Duration::from_secs(seconds));
                }
                "--only" => options.only = args.next().ok_or("--only takes some text")?,
                "--alone" => options.alone = true,
                name if sections.contains(&name) => options.sections.push(arg),
                _ => return Err(format!("{arg:?} is no section or option").into()),
            }
        }
        Ok(options)
    }

    pub fn wants(&self, section: &str) -> bool {
        self.sections.is_empty() || self.sections.iter().any(|name| name == section)
    }
}

fn seed_range(text: &str) -> Option<RangeInclusive<u64>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Some(first.parse().ok()?..=last.parse().ok()?).filter(|seeds| !seeds.is_empty())
}
