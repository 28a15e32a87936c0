//! Reads a profile's table of what each compile and link costs.

use std::time::Duration;

use bytesize::MIB;
use serde::Deserialize;

use crate::model::costs::{Costs, Expected};

#[derive(Deserialize)]
struct Row {
    output: String,
    seconds: f64,
    peak_mib: u32,
    seconds_after: Option<f64>,
}

/// Fails with the cause, which names the line.
pub fn parse(text: &str) -> Result<Costs, Box<dyn std::error::Error>> {
    let mut reader = csv::ReaderBuilder::new().trim(csv::Trim::All).from_reader(text.as_bytes());
    let columns: csv::StringRecord = reader.headers()?.iter().map(str::to_lowercase).collect();
    let mut costs = Costs::new();
    for record in reader.records() {
        let record = record?;
        if record.iter().all(str::is_empty) {
            continue;
        }
        let row: Row = record.deserialize(Some(&columns))?;
        let time = |seconds: f64| {
            let year = Duration::from_hours(365 * 24);
            let time = Duration::try_from_secs_f64(seconds).ok().filter(|time| *time < year);
            time.ok_or(format!("{} cannot take {seconds} seconds", row.output))
        };
        let (time, chain_after) = (time(row.seconds)?, time(row.seconds_after.unwrap_or(0.0))?);
        costs.insert(
            format!("tree/{}", row.output),
            Expected { time, memory: u64::from(row.peak_mib) * MIB, chain_after },
        );
    }
    Ok(costs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_from_a_spreadsheet_reads_like_a_clean_one() {
        let costs = parse("\u{feff}Peak_MiB, Output ,Seconds\r\n\r\n3,\"a.o\", 1.5\r\n,,\r\n").unwrap();
        let Expected { time, memory, chain_after } = costs["tree/a.o"];
        assert_eq!((costs.len(), time.as_millis(), memory, chain_after.as_secs()), (1, 1500, 3 * MIB, 0));
    }

    #[test]
    fn a_wrong_table_names_its_fault() {
        let fault = |text| parse(text).unwrap_err().to_string();
        assert!(fault("output,seconds\na.o,1").contains("peak_mib"));
        assert!(fault("output,seconds,peak_mib\na.o,-1,1").contains("a.o cannot take -1 seconds"));
    }
}
