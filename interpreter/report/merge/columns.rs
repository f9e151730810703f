//! Groups the devices of several runs into columns. Each column becomes one device of the merged report.

use std::collections::{BTreeSet, HashSet};

use super::join::distinct;
use crate::report::model::{DeviceRecord, Report};
use crate::suite::Shard;

/// When a shard could join several columns, it avoids one that started more than this far from it, since that is
/// probably another night's run.
const NIGHT_SECONDS: u64 = 12 * 3600;

/// One device of one run, or the same kind of device in each shard of a run. It is never empty.
pub(super) struct Column<'a> {
    pub members: Vec<Member<'a>>,
}

#[derive(Clone, Copy)]
pub(super) struct Member<'a> {
    /// Where `run` is among the runs.
    pub position: usize,
    pub run: &'a Report,
    pub device: &'a DeviceRecord,
}

pub(super) fn columns(runs: &[Report]) -> Vec<Column<'_>> {
    let mut members: Vec<Member> = Vec::new();
    for (position, run) in runs.iter().enumerate() {
        members.extend(run.devices.iter().map(|device| Member { position, run, device }));
    }
    // Sort by shard index, so that each first shard has started its column before later shards choose one to join.
    members.sort_by_key(|member| member.index());
    let mut columns: Vec<Column> = Vec::new();
    for member in members {
        let open = columns.iter_mut().filter(|column| column.is_of(member) && !column.has(member.index()));
        match open.min_by_key(|column| column.members[0].distance(member)) {
            Some(column) => column.members.push(member),
            None => columns.push(Column { members: vec![member] }),
        }
    }
    columns.sort_by_key(|column| column.members.iter().map(|member| member.position).min());
    columns
}

/// The merged report's devices, each under the shortest id that tells it from the rest.
pub(super) fn records(columns: &[Column]) -> Vec<DeviceRecord> {
    let mut records: Vec<DeviceRecord> = columns.iter().map(Column::record).collect();
    for detail in 0..3 {
        let ids: Vec<String> = records.iter().map(|record| record.id.clone()).collect();
        for (position, (record, column)) in records.iter_mut().zip(columns).enumerate() {
            let twins = || columns.iter().zip(&ids).filter(|(_, id)| **id == ids[position]).map(|(twin, _)| twin);
            let label = |column: &Column| match detail {
                0 => column.members[0].device.host.clone(),
                _ => column.members[0].run.started.clone(),
            };
            if detail == 2 && twins().count() > 1 {
                record.id += &format!("@{}", position + 1);
            } else if twins().any(|twin| label(twin) != label(column)) && !label(column).is_empty() {
                record.id += &format!("@{}", label(column));
            }
        }
    }
    // Ids can still collide, because an input report may already have an id with an `@` suffix.
    let mut taken = HashSet::new();
    for record in &mut records {
        while !taken.insert(record.id.clone()) {
            record.id.push('+');
        }
    }
    records
}

impl Member<'_> {
    fn index(self) -> u32 {
        self.run.shard.as_ref().map_or(0, |shard| shard.index)
    }

    fn distance(self, other: Member) -> (bool, bool, u64) {
        let apart = self.run.started_millis().abs_diff(other.run.started_millis()) / 1000;
        (apart > NIGHT_SECONDS, self.device.host != other.device.host, apart)
    }
}

impl Column<'_> {
    /// Whether `member` is a shard of the same work, on the same kind of device.
    fn is_of(&self, member: Member) -> bool {
        let first = self.members[0];
        same_work(first.run, member.run) && first.device.id == member.device.id && first.device.is_like(member.device)
    }

    fn has(&self, index: u32) -> bool {
        self.members.iter().any(|member| member.index() == index)
    }

    fn record(&self) -> DeviceRecord {
        let all = |field: fn(&DeviceRecord) -> &str| distinct(self.members.iter().map(|member| field(member.device)));
        DeviceRecord {
            driver: all(|device| &device.driver),
            compiler: all(|device| &device.compiler),
            host: all(|device| &device.host),
            ..self.members[0].device.clone()
        }
    }

    /// Says which shards it lacks, if any.
    pub fn gap(&self, record: &DeviceRecord, runs: &[Report], columns: &[Column]) -> Option<String> {
        let first = self.members[0];
        let count = first.run.shard.as_ref()?.count;
        let present: BTreeSet<u32> = self.members.iter().map(|member| member.index()).collect();
        let missing = count as usize - present.len();
        let mut listed: Vec<String> = (1..=count)
            .filter(|index| !present.contains(index))
            .take(10)
            .map(|index| format!("{index}/{count}"))
            .collect();
        if missing > listed.len() {
            listed.push(format!("and {} more", missing - listed.len()));
        }
        let mut gap = match missing {
            0 => return None,
            1 => format!("shard {} is missing on {}", listed[0], record.title()),
            _ => format!("shards {} are missing on {}", listed.join(", "), record.title()),
        };
        if columns.iter().filter(|column| column.is_of(first) && column.has(first.index())).count() > 1 {
            gap += &format!("; shard {}/{count} is a duplicate, given from more than one run", first.index());
        } else if runs.iter().any(|run| run.shard.is_some() && !same_work(run, first.run)) {
            gap += "; other shards differ in their checks, files, options, count, seed or gpuspec version";
        }
        Some(gap)
    }
}

fn same_work(one: &Report, other: &Report) -> bool {
    let agree = |a: &Shard, b: &Shard| a.count == b.count && a.selection == b.selection;
    one.shard.as_ref().zip(other.shard.as_ref()).is_some_and(|(a, b)| agree(a, b))
        && one.seed == other.seed
        && one.gpuspec == other.gpuspec
}
