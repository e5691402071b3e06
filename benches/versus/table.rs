//! Markdown tables.

pub fn print(header: &[&str], rows: &[Vec<String>]) {
    let header: Vec<_> = header.iter().map(ToString::to_string).collect();
    let width = |column: usize| {
        let cells = rows.iter().chain([&header]).filter_map(|row| row.get(column));
        cells.map(|cell| cell.chars().count()).max().unwrap_or(0)
    };
    let rule = (0..header.len()).map(|column| "-".repeat(width(column))).collect();
    for row in [&header, &rule].into_iter().chain(rows) {
        for column in 0..header.len() {
            print!("| {:1$} ", row.get(column).map_or("", String::as_str), width(column));
        }
        println!("|");
    }
}
