//! Skirmish in a window: a small real-time strategy game on quickmarch's public API.

mod battle;
mod chat;
mod journal;
mod names;
mod net;
mod options;
mod play;
mod replays;
mod screens;
mod selection;
mod ui;
mod view;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use macroquad::prelude::*;
use options::{Job, Options, Start};
use screens::Screens;
use ui::Ui;

const WINDOW: (u32, u32) = (960, 640);

fn main() -> ExitCode {
    match options::parse(pico_args::Arguments::from_env()) {
        Err(error) => return refuse(&format!("{error}\n\n{}", options::USAGE)),
        Ok((Job::Help, _)) => print!("{}", options::USAGE),
        Ok((Job::Verify(file), _)) => match replays::verify(&file) {
            Ok(verdict) => println!("{verdict}"),
            Err(error) => return refuse(&error),
        },
        Ok((Job::Window(_), _)) if lacks_display() => return refuse("DISPLAY names no X server"),
        Ok((Job::Window(start), options)) => {
            macroquad::Window::from_config(window(&options), run(start, options));
        }
    }
    ExitCode::SUCCESS
}

fn refuse(why: &str) -> ExitCode {
    eprintln!("error: {why}");
    ExitCode::FAILURE
}

fn lacks_display() -> bool {
    cfg!(target_os = "linux") && std::env::var_os("DISPLAY").is_none_or(|name| name.is_empty())
}

fn window(options: &Options) -> Conf {
    Conf {
        window_title: format!("Skirmish: {}", ui::text::name(&options.name)),
        window_width: WINDOW.0 as i32,
        window_height: WINDOW.1 as i32,
        high_dpi: true,
        sample_count: if options.frugal { 1 } else { 4 },
        ..Conf::default()
    }
}

async fn run(start: Start, options: Options) {
    match start {
        Start::DuelHost(_) => miniquad::window::set_window_position(0, 40),
        Start::DuelGuest { .. } => miniquad::window::set_window_position(WINDOW.0, 40),
        _ => {}
    }
    if options.journal {
        journal::open(&options.name);
    }
    // With no vertical sync, nothing else would keep the loop from taking a whole core.
    let shortest_frame = Duration::from_millis(if options.frugal { 50 } else { 4 });
    let (mut ui, mut screens) = (Ui::new(), Screens::new(start, options));
    prevent_quit();
    while !is_quit_requested() {
        let began = Instant::now();
        ui.next_frame();
        screens.frame(&mut ui);
        next_frame().await;
        std::thread::sleep(shortest_frame.saturating_sub(began.elapsed()));
    }
    screens.close();
}
