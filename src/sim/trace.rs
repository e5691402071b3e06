//! Recordings of real links and real players, as CSV.

use std::str::FromStr;
use std::time::Duration;

use super::InputError;
use crate::limits::{MAX_COMMAND_BYTES, MAX_STAR_SEATS};

const LONGEST_TRACE_MS: f64 = 1e9;

/// The delay of one machine's own link over time, with the columns `time_ms,delay_ms`.
///
/// Each row holds until the next, an empty delay is a loss, and the trace loops.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LinkTrace {
    rows: Vec<(Duration, Option<Duration>)>,
    period: Duration,
}

impl LinkTrace {
    pub(super) fn delay_at(&self, elapsed: Duration) -> Option<Duration> {
        let at =
            Duration::from_micros((elapsed.as_micros() % self.period.as_micros().max(1)) as u64);
        self.rows[self.rows.partition_point(|&(time, _)| time <= at).saturating_sub(1)].1
    }
}

impl FromStr for LinkTrace {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        let mut rows = read_table(text, ["time_ms", "delay_ms"], |[time, delay]| {
            Ok((
                time.milliseconds()?,
                (!delay.text.is_empty()).then(|| delay.milliseconds()).transpose()?,
            ))
        })?;
        if rows.iter().all(|(_, delay)| delay.is_none()) {
            return Err(InputError::new("every delay_ms is empty, so all would be lost"));
        }
        rows.sort_by_key(|&(time, _)| time);
        // The last row holds for as long as the one before it did.
        let time = |from_end: usize| rows[rows.len().saturating_sub(from_end)].0;
        Ok(Self { period: time(1) * 2 - time(2), rows })
    }
}

/// When players gave commands and how large they were, with the columns `time_ms,player,bytes`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommandTrace {
    by_player: Vec<Vec<(Duration, usize)>>,
}

impl CommandTrace {
    /// One more than the highest player number.
    pub fn players(&self) -> usize {
        self.by_player.len()
    }

    /// The time and size of one player's command.
    pub(super) fn get(&self, player: usize, index: usize) -> Option<(Duration, usize)> {
        self.by_player.get(player)?.get(index).copied()
    }
}

impl FromStr for CommandTrace {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        let mut rows =
            read_table(text, ["time_ms", "player", "bytes"], |[time, player, bytes]| {
                Ok((
                    time.milliseconds()?,
                    player.count(MAX_STAR_SEATS - 1)?,
                    bytes.count(MAX_COMMAND_BYTES)?,
                ))
            })?;
        rows.sort_by_key(|&(time, ..)| time);
        let mut by_player = Vec::new();
        for (time, player, bytes) in rows {
            by_player.resize(by_player.len().max(player + 1), Vec::new());
            by_player[player].push((time, bytes));
        }
        Ok(Self { by_player })
    }
}

struct Cell<'a> {
    column: &'static str,
    text: &'a str,
    delimiter: u8,
}

impl Cell<'_> {
    fn number(&self, most: f64, whole: bool) -> Result<f64, String> {
        let Self { column, text, delimiter } = self;
        let is_grouped = |(high, low): (&str, &str)| {
            (1..=3).contains(&high.len()) && high != "0" && low.len() == 3
        };
        // Semicolons come from places where a comma marks the fraction, and a point may mark thousands.
        let unclear = if *delimiter == b';' { ('.', "point") } else { (',', "comma") };
        if text.split_once(unclear.0).is_some_and(is_grouped) {
            return Err(format!(
                "{column} is {text:?}, whose {} may mark thousands or a fraction; write no separator for thousands, and commas between columns",
                unclear.1
            ));
        }
        let kind = if whole { "whole number" } else { "number" };
        let fits =
            |number: &f64| (0.0..=most).contains(number) && (!whole || number.fract() == 0.0);
        let hint = if text.contains(',') { " (write 1234.5, with no comma)" } else { "" };
        let problem =
            || format!("{column} is {text:?}, and must be a {kind} from 0 to {most}{hint}");
        text.replace(',', ".").parse().ok().filter(fits).map(f64::abs).ok_or_else(problem)
    }

    fn milliseconds(&self) -> Result<Duration, String> {
        self.number(LONGEST_TRACE_MS, false)
            .map(|ms| Duration::from_micros((ms * 1000.0).round() as u64))
    }

    fn count(&self, most: usize) -> Result<usize, String> {
        self.number(most as f64, true).map(|count| count as usize)
    }
}

/// Reads at least one row from below the line that names all of `columns`. That line also shows
/// which delimiter is in use, and whatever stands above it is a title.
fn read_table<T, const N: usize>(
    text: &str,
    columns: [&'static str; N],
    read_row: impl Fn([Cell; N]) -> Result<T, String>,
) -> Result<Vec<T>, InputError> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    for delimiter in *b",;\t|" {
        let mut format = csv::ReaderBuilder::new();
        format.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
        let mut records = format.from_reader(text.as_bytes()).into_records().map_while(Result::ok);
        let Some((places, width)) =
            records.find_map(|record| Some((find_columns(&record, columns)?, record.len())))
        else {
            continue;
        };
        let read_record = |record: csv::StringRecord| {
            let cells = std::array::from_fn(|i| Cell {
                column: columns[i],
                text: record.get(places[i]).unwrap_or(""),
                delimiter,
            });
            let row = match record.iter().skip(width).any(|extra| !extra.is_empty()) {
                true => {
                    Err("it has more cells than the header (write 1234.5, with no comma)".into())
                }
                false => read_row(cells),
            };
            row.map_err(|problem| {
                InputError::new(format!("line {}: {problem}", line_of(&record, &text)))
            })
        };
        let filled = records.filter(|record| record.iter().any(|cell| !cell.is_empty()));
        let rows: Vec<T> = filled.map(read_record).collect::<Result<_, _>>()?;
        return if rows.is_empty() {
            Err(InputError::new("there is no row below the header"))
        } else {
            Ok(rows)
        };
    }
    Err(InputError::new(format!("no line names the columns {}", columns.join(","))))
}

/// The reader counts a record from the empty lines before it.
fn line_of(record: &csv::StringRecord, text: &str) -> u64 {
    record.position().map_or(0, |at| {
        at.line()
            + text.bytes().skip(at.byte() as usize).take_while(|&byte| byte == b'\n').count() as u64
    })
}

fn find_columns<const N: usize>(
    record: &csv::StringRecord,
    columns: [&str; N],
) -> Option<[usize; N]> {
    let plain =
        |name: &str| name.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "");
    let places = columns.map(|column| record.iter().position(|cell| plain(cell) == plain(column)));
    places.into_iter().collect::<Option<Vec<_>>>()?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::millis;

    #[test]
    fn a_link_trace_holds_each_row_until_the_next_and_loops() {
        let trace: LinkTrace = "time_ms,delay_ms\n0,5\n10,\n20,7.5\n".parse().unwrap();
        let delays =
            [0, 9, 10, 25, 30].map(|ms| trace.delay_at(millis(ms)).map(|delay| delay.as_micros()));
        assert_eq!(delays, [Some(5000), Some(5000), None, Some(7500), Some(5000)]);
    }

    #[test]
    fn a_file_reads_the_same_however_a_spreadsheet_saved_it() {
        let plain: CommandTrace = "time_ms,player,bytes\n5,1,20\n9,0,3\n".parse().unwrap();
        assert_eq!((plain.players(), plain.get(1, 0)), (2, Some((millis(5), 20))));
        for text in [
            "\u{feff}time_ms,player,bytes\r\n5,1,20\r\n9,0,3",
            "Match of the day\n\ntime_ms;player;bytes\n5;1;20\n;;\n\n9;0;3\n",
            "Bytes\tnote\t\"Time (ms)\"\tPlayer\r20\tx\t5.0\t1\r 3 \t\t9\t0\r",
        ] {
            assert_eq!(text.parse().as_ref(), Ok(&plain), "{text:?}");
        }
    }

    #[test]
    fn a_bad_cell_is_named_with_its_line() {
        let error = |text: &str| text.parse::<LinkTrace>().unwrap_err().to_string();
        assert!(
            error("time_ms,delay_ms\r\n0,1\r\n\r\n5,soon\r\n")
                .starts_with("line 4: delay_ms is \"soon\"")
        );
        assert!(error("time_ms,delay_ms\n0,1,5\n").starts_with("line 2: it has more cells"));
        assert!(error("time_ms;delay_ms\n0;1.000,5\n").contains("no comma"));
        assert!(error("time_ms,delay_ms\n").contains("no row"));
        assert!(error("time_ms,delay_ms\n0,\n5,\n").contains("every delay_ms is empty"));
        assert!(error("0,1\n").contains("time_ms,delay_ms"));
    }

    #[test]
    fn a_decimal_comma_is_read_unless_it_may_mark_thousands() {
        let plain = "time_ms,delay_ms\n0,10.5\n1.25,1.5".parse::<LinkTrace>().unwrap();
        for text in ["time_ms;delay_ms\n0;10,5\n1,250;1,5", "time_ms\tdelay_ms\n0\t10,5\n1,25\t1,5"]
        {
            assert_eq!(text.parse().as_ref(), Ok(&plain), "{text:?}");
        }
        assert_eq!(plain.delay_at(millis(0)), Some(Duration::from_micros(10_500)));
        assert!("time_ms\tdelay_ms\n1,046\t5".parse::<LinkTrace>().is_err());
    }

    #[test]
    fn a_point_that_may_mark_thousands_is_not_guessed_at() {
        assert!("time_ms;delay_ms\n1.046;5".parse::<LinkTrace>().is_err());
        assert_eq!(
            "time_ms;delay_ms\n1046;5.25".parse::<LinkTrace>(),
            "time_ms,delay_ms\n1046,5.250".parse()
        );
    }
}
