//! Groups the devices of several runs into columns. Each column becomes one device of the merged report.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::join::distinct;
use crate::report::device::Model;
use crate::report::model::{DeviceRecord, Report};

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
    /// When its run began, in milliseconds.
    started: i64,
}

/// What shards must share to be of one run: their count and selection, the seed, and gpuspec's version.
type Work<'a> = (u32, &'a str, u64, &'a str);
/// The same work on the same kind of device, under the same id.
type Kind<'a> = (Work<'a>, &'a str, Model);

/// The columns that a shard could join, by when they began: under their host, and all together under `None`.
struct OpenColumns<'a>(HashMap<Option<&'a str>, BTreeSet<(i64, usize)>>);

impl<'a> OpenColumns<'a> {
    fn of(indices: &[usize], columns: &[Column<'a>]) -> OpenColumns<'a> {
        let mut open: HashMap<_, BTreeSet<_>> = HashMap::new();
        for (index, first) in indices.iter().map(|&index| (index, columns[index].members[0])) {
            first.hosts().into_iter().for_each(|host| _ = open.entry(host).or_default().insert((first.started, index)));
        }
        OpenColumns(open)
    }

    fn take_nearest(&mut self, member: Member<'a>, columns: &[Column<'a>]) -> Option<usize> {
        let (sets, own) = (member.hosts().into_iter().filter_map(|host| self.0.get(&host)), (member.started, 0));
        let neighbours = sets.flat_map(|set| [set.range(..own).next_back(), set.range(own..).next()]).flatten();
        let nearest = *neighbours.min_by_key(|(_, index)| (columns[*index].members[0].distance(member), *index))?;
        for host in columns[nearest.1].members[0].hosts() {
            self.0.entry(host).or_default().remove(&nearest);
        }
        Some(nearest.1)
    }
}

pub(super) fn columns(runs: &[Report]) -> Vec<Column<'_>> {
    let mut members: Vec<Member> = Vec::new();
    for (position, run) in runs.iter().enumerate() {
        members.extend(run.devices.iter().map(|device| Member {
            position,
            run,
            device,
            started: run.started_millis(),
        }));
    }
    // Sort by shard index, so that each first shard has started its column before later shards choose one to join.
    members.sort_by_key(|member| member.index());
    let (mut columns, mut kinds) = (Vec::<Column>::new(), HashMap::<Kind, Vec<usize>>::new());
    for shard in members.chunk_by(|a, b| a.index() == b.index()) {
        let mut open: HashMap<Kind, OpenColumns> = HashMap::new();
        for &member in shard {
            let joined = member.kind().and_then(|kind| {
                let earlier = kinds.entry(kind.clone()).or_default();
                let open = open.entry(kind).or_insert_with(|| OpenColumns::of(earlier, &columns));
                let nearest = open.take_nearest(member, &columns);
                earlier.extend(nearest.is_none().then_some(columns.len()));
                nearest
            });
            match joined {
                Some(column) => columns[column].members.push(member),
                None => columns.push(Column { members: vec![member] }),
            }
        }
    }
    columns.sort_by_key(|column| column.members.iter().map(|member| member.position).min());
    columns
}

/// The merged report's devices, each under the shortest id that tells it from the rest.
pub(super) fn records<'a>(columns: &[Column<'a>]) -> Vec<DeviceRecord> {
    let mut records: Vec<DeviceRecord> = columns.iter().map(Column::record).collect();
    for detail in 0..3 {
        let label = |column: &Column<'a>| match (detail, column.members[0]) {
            (0, first) => first.device.host.as_str(),
            (_, first) => first.run.started.as_str(),
        };
        let mut twins: HashMap<String, (usize, HashSet<&str>)> = HashMap::new();
        for (record, column) in records.iter().zip(columns) {
            let (count, labels) = twins.entry(record.id.clone()).or_default();
            *count += 1;
            labels.insert(label(column));
        }
        for (position, (record, column)) in records.iter_mut().zip(columns).enumerate() {
            let (count, labels) = &twins[&record.id];
            if detail == 2 && *count > 1 {
                record.id += &format!("@{}", position + 1);
            } else if labels.len() > 1 && !label(column).is_empty() {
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

/// Says which shards the columns lack, and the likely reason.
pub(super) fn gaps(columns: &[Column], records: &[DeviceRecord], runs: &[Report]) -> Vec<String> {
    let mut times_given: HashMap<_, usize> = HashMap::new();
    for member in columns.iter().flat_map(|column| &column.members) {
        *times_given.entry((member.kind(), member.index())).or_default() += 1;
    }
    let works: HashSet<Work> = runs.iter().filter_map(work_of).collect();
    let gap = |(column, record): (&Column, _)| {
        let (first, gap) = (column.members[0], column.gap(record)?);
        let (index, count) = (first.index(), first.run.shard.as_ref()?.count);
        Some(if times_given[&(first.kind(), index)] > 1 {
            format!("{gap}; shard {index}/{count} is a duplicate, given from more than one run")
        } else if works.len() > 1 {
            gap + "; other shards differ in their checks, files, options, count, seed or gpuspec version"
        } else {
            gap
        })
    };
    columns.iter().zip(records).filter_map(gap).collect()
}

impl<'a> Member<'a> {
    /// `None` unless it is a shard.
    fn kind(self) -> Option<Kind<'a>> {
        Some((work_of(self.run)?, &self.device.id, self.device.model()))
    }

    /// Its keys among the open columns.
    fn hosts(self) -> [Option<&'a str>; 2] {
        [Some(&self.device.host), None]
    }

    fn index(self) -> u32 {
        self.run.shard.as_ref().map_or(0, |shard| shard.index)
    }

    fn distance(self, other: Member) -> (bool, bool, u64) {
        let apart = self.started.abs_diff(other.started) / 1000;
        (apart > NIGHT_SECONDS, self.device.host != other.device.host, apart)
    }
}

impl Column<'_> {
    fn record(&self) -> DeviceRecord {
        let all = |field: fn(&DeviceRecord) -> &str| distinct(self.members.iter().map(|member| field(member.device)));
        DeviceRecord {
            driver: all(|device| &device.driver),
            compiler: all(|device| &device.compiler),
            host: all(|device| &device.host),
            sensors: self.members.iter().flat_map(|member| member.device.sensors.clone()).collect(),
            ..self.members[0].device.clone()
        }
    }

    fn gap(&self, record: &DeviceRecord) -> Option<String> {
        let count = self.members[0].run.shard.as_ref()?.count;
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
        match missing {
            0 => None,
            1 => Some(format!("shard {} is missing on {}", listed[0], record.title())),
            _ => Some(format!("shards {} are missing on {}", listed.join(", "), record.title())),
        }
    }
}

fn work_of(run: &Report) -> Option<Work<'_>> {
    run.shard.as_ref().map(|shard| (shard.count, shard.selection.as_str(), run.seed, run.gpuspec.as_str()))
}
