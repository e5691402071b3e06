//! Delay against time, as SVG.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};

const WIDTH: u32 = 800;
const LEFT: u32 = 64;
const RIGHT: u32 = WIDTH - 24;
const TOP: u32 = 40;
const BOTTOM: u32 = 340;
const LEGEND_TOP: u32 = BOTTOM + 62;
const LEGEND_ROW: u32 = 20;
/// Dots that share a square of this side are drawn as one, which bounds the file.
const DOT_PITCH: u32 = 2;
/// There is no background, so these all have to show on white and on black.
const INK: &str = "#7a7f87";
const COLOURS: [&str; 6] = ["#2f81d6", "#d9730d", "#1a9c6b", "#c45ab0", "#d1453b", "#9a8700"];

/// A chart of milliseconds against seconds. It displays as an SVG file, which is readable on light
/// and dark pages, and does not grow with the length of a run.
///
/// ```
/// use std::time::Duration;
/// use quickmarch::sim::{Noise, Plot, Scenario};
///
/// let report = Scenario::new().length(Duration::from_secs(10)).run(Noise::default())?;
/// let plot = Plot::new("Two players on broadband")
///     .dots("each command", &report.latencies_ms)
///     .steps("two turns", &report.delay_ms);
/// assert!(plot.to_string().starts_with("<svg"));
/// # Ok::<(), quickmarch::sim::InputError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Plot {
    title: String,
    series: Vec<Series>,
}

#[derive(Clone, Debug)]
struct Series {
    name: String,
    style: Style,
    /// In the order of time.
    points: Vec<(f64, f64)>,
}

#[derive(Clone, Copy, Debug)]
enum Style {
    Steps,
    Dots,
}

impl Plot {
    /// An empty chart.
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), series: Vec::new() }
    }

    /// Adds a line that holds each value until the next, and the last to the end of the chart's data.
    /// Points are seconds and milliseconds; any that are negative or not finite are left out.
    pub fn steps(self, name: impl Into<String>, points: &[(f64, f64)]) -> Self {
        self.with(name.into(), Style::Steps, points)
    }

    /// Adds a dot for each point, of the same kind as for [`steps`](Self::steps).
    pub fn dots(self, name: impl Into<String>, points: &[(f64, f64)]) -> Self {
        self.with(name.into(), Style::Dots, points)
    }

    fn with(mut self, name: String, style: Style, points: &[(f64, f64)]) -> Self {
        let is_drawable = |value: f64| (0.0..=f64::from(f32::MAX)).contains(&value);
        let mut points = points.to_vec();
        points.retain(|&(at, value)| is_drawable(at) && is_drawable(value));
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        self.series.push(Series { name, style, points });
        self
    }

    fn greatest(&self, coordinate: fn(&(f64, f64)) -> f64) -> f64 {
        self.series.iter().flat_map(|series| &series.points).map(coordinate).fold(0.0, f64::max)
    }
}

impl Display for Plot {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let end = self.greatest(|point| point.0);
        let (time, delay) =
            (Axis::over(end, LEFT, RIGHT), Axis::over(self.greatest(|point| point.1), BOTTOM, TOP));
        let height = LEGEND_TOP + LEGEND_ROW * self.series.len() as u32;
        writeln!(
            f,
            r#"<svg class="quickmarch-plot" xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="{INK}" role="img">
<title>{title}</title>
<text x="{LEFT}" y="22" font-size="15" font-weight="bold">{title}</text>"#,
            title = Escaped(&self.title)
        )?;
        draw_axes(f, &time, &delay)?;
        for (index, series) in self.series.iter().enumerate() {
            let pixels = series.points.iter().map(|&(at, ms)| (time.place(at), delay.place(ms)));
            let colour = COLOURS[index % COLOURS.len()];
            let (x, y) = (LEFT, LEGEND_TOP + LEGEND_ROW * index as u32);
            // Each path begins with its own sample in the legend.
            write!(f, r#"<path fill="none" stroke="{colour}" stroke-linecap="round" "#)?;
            match series.style {
                Style::Steps => {
                    write!(f, r#"stroke-width="2" d="M{x} {y}h20"#)?;
                    trace_steps(f, pixels.collect(), time.place(end))?;
                }
                Style::Dots => {
                    write!(f, r#"stroke-width="3" d="M{x} {y}h.1m10 0h.1m10 0h.1"#)?;
                    trace_dots(f, pixels)?;
                }
            }
            let name = Escaped(&series.name);
            writeln!(f, "\"/>\n<text x=\"{}\" y=\"{}\">{name}</text>", x + 30, y + 4)?;
        }
        writeln!(f, "</svg>")
    }
}

/// From zero to a round number.
struct Axis {
    step: f64,
    steps: u32,
    from: u32,
    to: u32,
}

impl Axis {
    const MOST_STEPS: f64 = 10.0;

    fn over(greatest: f64, from: u32, to: u32) -> Self {
        let least_step = (greatest / Self::MOST_STEPS).max(1.0);
        let decade = 10f64.powf(least_step.log10().floor());
        let factor = [1.0, 2.0, 5.0].into_iter().find(|factor| factor * decade >= least_step);
        let step = factor.unwrap_or(10.0) * decade;
        Self { step, steps: ((greatest / step).ceil() as u32).max(1), from, to }
    }

    fn place(&self, value: f64) -> u32 {
        let (from, to) = (f64::from(self.from), f64::from(self.to));
        (from + (to - from) * value / (self.step * f64::from(self.steps))).round() as u32
    }

    fn marks(&self) -> impl Iterator<Item = (f64, u32)> {
        (0..=self.steps).map(|n| f64::from(n) * self.step).map(|value| (value, self.place(value)))
    }
}

fn draw_axes(f: &mut Formatter<'_>, time: &Axis, delay: &Axis) -> fmt::Result {
    let label = |f: &mut Formatter<'_>, x: u32, y: u32, anchor, text: &dyn Display| {
        writeln!(f, r#"<text x="{x}" y="{y}" text-anchor="{anchor}">{text}</text>"#)
    };
    for (ms, y) in delay.marks() {
        writeln!(f, r#"<path stroke="{INK}" stroke-opacity=".25" d="M{LEFT} {y}H{RIGHT}"/>"#)?;
        label(f, LEFT - 8, y + 4, "end", &ms)?;
    }
    for (seconds, x) in time.marks() {
        writeln!(f, r#"<path stroke="{INK}" d="M{x} {BOTTOM}v5"/>"#)?;
        label(f, x, BOTTOM + 20, "middle", &seconds)?;
    }
    writeln!(f, r#"<path fill="none" stroke="{INK}" d="M{LEFT} {TOP}V{BOTTOM}H{RIGHT}"/>"#)?;
    label(f, (LEFT + RIGHT) / 2, BOTTOM + 40, "middle", &"time (s)")?;
    writeln!(
        f,
        r#"<text transform="translate(16 {}) rotate(-90)" text-anchor="middle">delay (ms)</text>"#,
        (TOP + BOTTOM) / 2
    )
}

/// All the steps within one column of pixels become one stroke over their whole range.
fn trace_steps(f: &mut Formatter<'_>, pixels: Vec<(u32, u32)>, end: u32) -> fmt::Result {
    let Some((x, y)) = pixels.first() else { return Ok(()) };
    write!(f, "M{x} {y}")?;
    for column in pixels.chunk_by(|a, b| a.0 == b.0) {
        let (x, last) = column[column.len() - 1];
        let (top, bottom) =
            column.iter().fold((last, last), |(top, bottom), &(_, y)| (top.min(y), bottom.max(y)));
        write!(f, "H{x}")?;
        if top < bottom {
            write!(f, "V{top}V{bottom}")?;
        }
        write!(f, "V{last}")?;
    }
    write!(f, "H{end}")
}

fn trace_dots(f: &mut Formatter<'_>, pixels: impl Iterator<Item = (u32, u32)>) -> fmt::Result {
    let mut taken = BTreeSet::new();
    pixels
        .filter(|(x, y)| taken.insert((x / DOT_PITCH, y / DOT_PITCH)))
        .try_for_each(|(x, y)| write!(f, "M{x} {y}h.1"))
}

struct Escaped<'a>(&'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '&' => f.write_str("&amp;"),
            '<' => f.write_str("&lt;"),
            '>' => f.write_str("&gt;"),
            // XML has no way to write most of these.
            '\0'..' ' | '\u{fffe}' | '\u{ffff}' => f.write_str(" "),
            c => write!(f, "{c}"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_holds_until_the_next_and_the_last_until_the_data_ends() {
        let plot = Plot::new("").steps("", &[(50.0, 100.0), (0.0, 50.0)]).dots("", &[(100.0, 0.0)]);
        let (svg, across, up) = (plot.to_string(), (LEFT + RIGHT) / 2, (TOP + BOTTOM) / 2);
        assert!(svg.contains(&format!("M{LEFT} {up}H{LEFT}V{up}H{across}V{TOP}H{RIGHT}\"")));
        assert!(svg.contains(&format!("M{RIGHT} {BOTTOM}h.1\"")));
    }

    #[test]
    fn labels_cannot_break_out_of_their_text() {
        let svg = Plot::new("a<b\0").dots("</text>&", &[]).to_string();
        assert!(svg.contains(">a&lt;b <") && svg.contains(">&lt;/text&gt;&amp;<"));
    }

    #[test]
    fn points_that_cannot_be_drawn_are_left_out() {
        let bad = [(f64::NAN, 1.0), (1.0, f64::INFINITY), (-1.0, 1.0), (1.0, f64::MAX)];
        let svg = |points| Plot::new("").steps("", points).dots("", points).to_string();
        assert_eq!(svg(&bad), svg(&[]));
    }

    #[test]
    fn a_long_run_makes_a_small_file_that_keeps_its_one_spike() {
        let mut points: Vec<_> =
            (0..1_000_000).map(|n| (f64::from(n) / 10.0, f64::from(50 + n % 7))).collect();
        points[123_456].1 = 1000.0;
        let svg = Plot::new("").steps("", &points).dots("", &points).to_string();
        assert!(svg.len() < 40_000, "{} bytes", svg.len());
        assert!(svg.contains(&format!("V{TOP}V")) && svg.contains(&format!(" {TOP}h.1")));
    }
}
