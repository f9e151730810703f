//! The cache's folder: one file for each kernel, named by its key.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use blake3::Hash;

use crate::source::Compiled;

const FINISHED: &str = ".kernel";
const UNFINISHED: &str = ".kernel-part";
/// An unfinished file of this age was left by a process that was killed.
const ABANDONED: Duration = Duration::from_secs(3600);

pub(super) struct Store {
    folder: PathBuf,
    max_bytes: u64,
    /// How many bytes may be written before the folder's size is measured again.
    /// Measuring it for every kernel would be too slow.
    allowance: AtomicU64,
}

impl Store {
    pub fn new(folder: PathBuf, max_bytes: u64) -> Store {
        Store { folder, max_bytes, allowance: AtomicU64::new(0) }
    }

    /// None also for a file that is damaged, or that holds another key's kernel.
    pub fn get(&self, key: Hash) -> Option<Compiled> {
        let path = self.path(key);
        let bytes = fs::read(&path).ok()?;
        let (sum, payload) = bytes.split_first_chunk()?;
        if checksum(key, payload) != *sum {
            return None;
        }
        // Mark the file as recently used, since eviction goes by modification time.
        _ = File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        postcard::from_bytes(payload).ok()
    }

    pub fn put(&self, key: Hash, compiled: &Compiled) -> io::Result<()> {
        let payload = postcard::to_stdvec(compiled).map_err(io::Error::other)?;
        let size = (blake3::OUT_LEN + payload.len()) as u64;
        if size > self.max_bytes {
            return Ok(());
        }
        fs::create_dir_all(&self.folder)?;
        if self.allowance.try_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(size)).is_err() {
            let allowance = (self.max_bytes / 32).min(self.max_bytes - size);
            self.shrink_to(self.max_bytes - size - allowance)?;
            self.allowance.store(allowance, Ordering::Relaxed);
        }
        let mut file = tempfile::Builder::new().suffix(UNFINISHED).tempfile_in(&self.folder)?;
        file.write_all(&[checksum(key, &payload).as_bytes(), &payload[..]].concat())?;
        file.persist(self.path(key))?;
        Ok(())
    }

    fn path(&self, key: Hash) -> PathBuf {
        self.folder.join(format!("{key}{FINISHED}"))
    }

    /// Removes the least recently used kernels until the rest fit in `bytes`. Files that the cache did not write are
    /// left alone. Other processes may be shrinking the folder at the same time.
    fn shrink_to(&self, bytes: u64) -> io::Result<()> {
        let mut kernels = Vec::new();
        for entry in fs::read_dir(&self.folder)?.flatten() {
            let Ok((used, size)) = entry.metadata().and_then(|file| Ok((file.modified()?, file.len()))) else {
                continue;
            };
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.strip_suffix(FINISHED).is_some_and(|key| Hash::from_hex(key).is_ok()) {
                kernels.push((used, size, entry.path()));
            } else if name.ends_with(UNFINISHED) && used.elapsed().is_ok_and(|age| age > ABANDONED) {
                _ = fs::remove_file(entry.path());
            }
        }
        kernels.sort();
        let mut total = 0;
        for (_, size, path) in kernels.iter().rev() {
            total += size;
            if total > bytes {
                _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

fn checksum(key: Hash, payload: &[u8]) -> Hash {
    blake3::keyed_hash(key.as_bytes(), payload)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kernel(number: u8) -> (Hash, Compiled) {
        (blake3::hash(&[number]), Compiled { code: vec![number; 1000], symbol: "k".into(), ..Compiled::default() })
    }

    #[test]
    fn a_damaged_short_or_misplaced_file_is_a_miss() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::new(folder.path().join("new"), 1 << 20);
        let ((key, compiled), (other, _)) = (kernel(1), kernel(2));
        store.put(key, &compiled).unwrap();
        assert_eq!(store.get(key), Some(compiled));
        let mut bytes = fs::read(store.path(key)).unwrap();
        fs::write(store.path(other), &bytes).unwrap();
        assert_eq!(store.get(other), None);
        bytes[500] ^= 1;
        for damaged in [&bytes[..], &bytes[..400], &[]] {
            fs::write(store.path(key), damaged).unwrap();
            assert_eq!(store.get(key), None);
        }
    }

    #[test]
    fn the_folder_stays_within_its_bound_and_keeps_others_files() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("notes.kernel"), "").unwrap();
        let store = Store::new(folder.path().to_owned(), 50_000);
        for (key, compiled) in (0..200).map(kernel) {
            store.put(key, &compiled).unwrap();
            let total: u64 =
                fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().metadata().unwrap().len()).sum();
            assert!(total <= 50_000, "{total}");
            assert_eq!(store.get(key), Some(compiled));
        }
        assert!(folder.path().join("notes.kernel").exists());
    }

    #[test]
    fn a_reader_never_sees_half_a_write() {
        let folder = tempfile::tempdir().unwrap();
        let (key, compiled) = kernel(1);
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    let store = Store::new(folder.path().to_owned(), 1 << 20);
                    for _ in 0..50 {
                        store.put(key, &compiled).unwrap();
                        assert_eq!(store.get(key).as_ref(), Some(&compiled));
                    }
                });
            }
        });
    }
}
