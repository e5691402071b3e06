//! Where in a value an error lies, as in `units[12].hp`.

use std::fmt::{Display, Write};

#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    Field(&'static str),
    Item(usize),
}

/// It is built from the inside out, as an error passes up through the value.
#[derive(Debug, Default)]
pub(super) struct Path(Vec<Step>);

impl Path {
    pub fn prepend(&mut self, step: Step) {
        self.0.push(step);
    }

    pub fn explain(&self, problem: impl Display) -> String {
        let mut path = String::new();
        for step in self.0.iter().rev() {
            _ = match step {
                Step::Field(name) if path.is_empty() => write!(path, "{name}"),
                Step::Field(name) => write!(path, ".{name}"),
                Step::Item(index) => write!(path, "[{index}]"),
            };
        }
        if path.is_empty() { problem.to_string() } else { format!("at `{path}`: {problem}") }
    }
}
