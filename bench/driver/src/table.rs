//! Markdown tables.

/// What stands in place of a figure whose measurement failed.
pub const FAILED: &str = "failed";

/// Prints nothing if there are no rows.
pub fn print<const N: usize>(title: &str, header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    let rows: Vec<_> = rows.into_iter().collect();
    if rows.is_empty() {
        return;
    }
    let header = header.map(str::to_owned);
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().chain([&header]).map(|row| row[column].chars().count()).fold(3, usize::max)
    });
    println!("\n## {title}\n");
    for row in [&header, &widths.map(|width| "-".repeat(width))].into_iter().chain(&rows) {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        println!("| {} |", cells.join(" | "));
    }
}

pub fn figure(value: Option<f64>, decimals: usize) -> String {
    value.map_or(FAILED.to_owned(), |value| format!("{value:.decimals$}"))
}

pub fn verdict(holds: Option<bool>) -> String {
    holds.map_or(FAILED, |holds| if holds { "yes" } else { "**no**" }).to_owned()
}
