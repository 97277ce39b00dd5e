//! Logs that a real Spark cannot be made to write at will. Those that it can are in `tests/test_doctor.py`.

use std::io::Write;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::Diagnosis;

fn task(stage: u32, index: u32, reason: Value, ms: u64, read: u64, written: u64) -> [Value; 2] {
    let info = json!({"Task ID": 100 * stage + index, "Index": index, "Launch Time": 1000, "Finish Time": 1000 + ms});
    let metrics = json!({"Executor Run Time": ms,
        "Shuffle Read Metrics": {"Local Bytes Read": read, "Total Records Read": read / 10},
        "Shuffle Write Metrics": {"Shuffle Bytes Written": written, "Shuffle Records Written": written / 10}});
    let end = json!({"Event": "SparkListenerTaskEnd", "Stage ID": stage, "Task Info": info, "Task End Reason": reason, "Task Metrics": metrics});
    [json!({"Event": "SparkListenerTaskStart", "Stage ID": stage, "Task Info": info}), end]
}

/// A mapper writes 100 MB, of which seven reducers read 1 MB each. `last` is what the eighth does.
fn rdd_job(last: &[Value]) -> Vec<u8> {
    let stage = |id: u32, tasks: u32, parents: &[u32]| json!({"Event": "SparkListenerStageSubmitted", "Stage Info": {"Stage ID": id, "Number of Tasks": tasks, "Parent IDs": parents}});
    let success = || json!({"Reason": "Success"});
    let mut events = vec![json!({"Event": "SparkListenerLogStart", "Spark Version": "2.4.8"}), stage(0, 1, &[])];
    events.extend(task(0, 0, success(), 100, 0, 100_000_000));
    events.push(stage(1, 8, &[0]));
    events.extend((0..7).flat_map(|index| task(1, index, success(), 500, 1_000_000, 0)));
    events.iter().chain(last).flat_map(|event| format!("{event}\n").into_bytes()).collect()
}

fn read(parts: &[(&str, &[u8])]) -> Result<Application, LogError> {
    let folder = tempfile::tempdir().unwrap();
    parts.iter().for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
    Application::read(folder.path())
}

fn verdicts(log: &[u8]) -> Vec<(&'static str, &'static str, u64)> {
    let findings = Diagnosis::new(&read(&[("log", log)]).unwrap(), None, 4.0).findings;
    findings.iter().map(|finding| (finding.kind, finding.task_state, finding.task_bytes)).collect()
}

#[test]
fn a_task_without_metrics_is_as_big_as_what_the_others_left() {
    let killed = json!({"Reason": "ExecutorLostFailure", "Loss Reason": "Container killed by YARN for exceeding memory limits."});
    let attempt = task(1, 7, killed, 60_000, 0, 0);
    assert_eq!(verdicts(&rdd_job(&attempt)), [("shuffle_skew", "out_of_memory", 93_000_000)]);
    assert_eq!(verdicts(&rdd_job(&attempt[..1])), [("shuffle_skew", "running", 93_000_000)]);
}

#[test]
fn a_task_of_ordinary_size_is_only_slow() {
    let slow = task(1, 7, json!({"Reason": "Success"}), 60_000, 1_000_000, 0);
    assert_eq!(verdicts(&rdd_job(&slow)), [("slow_task", "succeeded", 1_000_000)]);
}

#[test]
fn carriage_returns_alone_are_named() {
    let log = String::from_utf8(rdd_job(&[])).unwrap();
    assert_eq!(read(&[("log", log.replace('\n', "\r\n").as_bytes())]).unwrap().stages[1].tasks.len(), 7);
    assert!(
        read(&[("log", log.replace('\n', "\r").as_bytes())]).err().unwrap().to_string().contains("carriage returns")
    );
}

#[test]
fn parts_are_read_in_order_and_a_gap_is_named() {
    let log = rdd_job(&[]);
    let lines: Vec<&[u8]> = log.split_inclusive(|byte| *byte == b'\n').collect();
    let names: Vec<String> = (1..=lines.len()).map(|number| format!("events_{number}_app")).collect();
    let mut parts: Vec<(&str, &[u8])> = names.iter().map(String::as_str).zip(lines.iter().copied()).collect();
    assert_eq!(read(&parts).unwrap().stages[1].tasks.len(), 7);
    parts.remove(9);
    assert!(read(&parts).err().unwrap().to_string().contains("events_10 of the rolling log is missing"));
    let (old, new) = (lines[..6].concat(), lines[6..].concat());
    assert_eq!(read(&[("eventlog", &new), ("eventlog-2024-01-31--10-00", &old)]).unwrap().stages[1].tasks.len(), 7);
    assert!(read(&[("app-1", &log), ("app-2", &log)]).err().unwrap().to_string().contains("several logs"));
}

#[test]
fn a_plan_may_be_deeper_than_the_json_parser_goes() {
    let plan = format!("{}{}", r#"{"nodeName":"Project","children":["#.repeat(150), "]}".repeat(150));
    let plan = plan::Node::parse(&serde_json::value::RawValue::from_string(plan).unwrap(), 0).unwrap();
    assert_eq!(plan.all().len(), 150);
}

fn framed(log: &[u8], codec: usize) -> Vec<u8> {
    let lz4 = |block: &[u8]| {
        let (body, checksum) =
            (lz4_flex::compress(block), twox_hash::XxHash32::oneshot(0x9747_b28c, block) & 0x0fff_ffff);
        let numbers = [body.len() as u32, block.len() as u32, checksum].map(u32::to_le_bytes).concat();
        [b"LZ4Block\x25", &numbers[..], &body].concat()
    };
    let snappy = |block: &[u8]| {
        let body = snap::raw::Encoder::new().compress_vec(block).unwrap();
        [b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01", &(body.len() as u32).to_be_bytes()[..], &body].concat()
    };
    let gzip = |block: &[u8]| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(block).unwrap();
        encoder.finish().unwrap()
    };
    let zstd = |block: &[u8]| zstd::encode_all(block, 1).unwrap();
    let encoders = [<[u8]>::to_vec, lz4, snappy, gzip, zstd];
    log.chunks(500).flat_map(encoders[codec]).collect()
}

proptest! {
    #[test]
    fn a_log_cut_anywhere_is_read_up_to_there(codec in 0..5usize, kept in 0.3..1.0f64) {
        let whole = framed(&rdd_job(&[]), codec);
        prop_assert_eq!(read(&[("log", &whole)]).unwrap().stages[1].tasks.len(), 7);
        prop_assert_eq!(read(&[("log", &whole[..(whole.len() as f64 * kept) as usize])]).unwrap().stages[0].tasks.len(), 1);
    }

    #[test]
    fn damage_gives_an_error_or_a_diagnosis(codec in 0..5usize, changes: Vec<(prop::sample::Index, u8)>) {
        let mut log = framed(&rdd_job(&[]), codec);
        changes.iter().take(3).for_each(|(at, byte)| *at.get_mut(&mut log) = *byte);
        match read(&[("log", &log)]) {
            Ok(application) => prop_assert!(Diagnosis::new(&application, None, 4.0).page(&application).html().is_ok()),
            Err(error) => prop_assert!(!error.cause.is_empty()),
        }
    }

    #[test]
    fn any_figures_give_a_diagnosis(figures in prop::collection::vec(prop_oneof![any::<i64>(), -2..9i64], 1..200)) {
        let (log, mut figures) = (String::from_utf8(rdd_job(&[])).unwrap(), figures.into_iter().cycle());
        let numbers = regex::Regex::new(r#"(Time|Read|Written)":\d+"#).unwrap();
        let log = numbers.replace_all(&log, |found: &regex::Captures| format!("{}\":{}", &found[1], figures.next().unwrap()));
        let application = read(&[("log", log.as_bytes())]).unwrap();
        prop_assert!(Diagnosis::new(&application, Some(&application), 4.0).text().contains("Stage 1"));
    }
}
