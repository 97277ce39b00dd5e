//! Writes the 22 TPC-H queries into a folder, for the benchmark. The tests run the same text.

/// The specification's validation parameters, in the order of each query's placeholders. Q18's threshold is
/// lowered, so that it has rows at a small scale.
const PARAMETERS: [&str; 22] = [
    "90",
    "15|BRASS|EUROPE",
    "BUILDING|1995-03-15",
    "1993-07-01",
    "ASIA|1994-01-01",
    "1994-01-01|0.06|24",
    "FRANCE|GERMANY",
    "BRAZIL|AMERICA|ECONOMY ANODIZED STEEL",
    "green",
    "1993-10-01",
    "GERMANY|0.0001",
    "MAIL|SHIP|1994-01-01",
    "special|requests",
    "1995-09-01",
    "1996-01-01",
    "Brand#45|MEDIUM POLISHED|49|14|23|45|19|3|36|9",
    "Brand#23|MED JAR",
    "250",
    "Brand#12|Brand#23|Brand#34|1|10|20",
    "forest|1994-01-01|CANADA",
    "SAUDI ARABIA",
    "13|31|23|29|30|18|17",
];

pub fn query(number: usize) -> String {
    let mut text = tpchgen::q_and_a::queries::query(number as i32).unwrap_or_default().to_owned();
    for (index, value) in PARAMETERS[number - 1].split('|').enumerate().collect::<Vec<_>>().into_iter().rev() {
        text = text.replace(&format!(":{}", index + 1), value);
    }
    let text = text.replace("day (3)", "day").replace(":s", "");
    match text.split(';').collect::<Vec<_>>()[..] {
        [view, select, _, _] => {
            format!("{}) {select}", view.replacen("create view", "with", 1).replacen(") as", ") as (", 1))
        }
        _ => text.replace(';', ""),
    }
}

#[cfg(not(test))]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = std::env::args().nth(1).ok_or("usage: tpch_queries DIR")?;
    std::fs::create_dir_all(&folder)?;
    Ok((1..=22).try_for_each(|number| std::fs::write(format!("{folder}/q{number:02}.sql"), query(number)))?)
}
