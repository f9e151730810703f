//! The scripts of `lab/` on a real Slurm of one node, which the test starts for itself.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use serde_json::Value;

use super::suite::{MANY, SKIPS, project, read, run, timeless, wait_for};
use crate::support::{Project, Test, tests};

pub fn tests() -> Vec<Test> {
    tests![shards_merge_to_the_whole_and_a_lost_one_fails: [Slurm]]
}

fn shards_merge_to_the_whole_and_a_lost_one_fails() {
    let project = project(&[MANY, SKIPS]);
    let whole = run(&project, "--skip n=7");
    let cluster = Cluster::start(&project);
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/lab/slurm.sh");
    let arguments = |folder| ["3", folder, "a.kdl", "--device", "cpu", "--skip", "n=7"];

    // The queue is closed until one shard of the second array has been cancelled.
    let sound = cluster.say(script, &arguments("night 100%"));
    let lossy = cluster.say(script, &arguments("lossy"));
    cluster.say("scancel", &[&format!("{}_2", lossy.parse::<u32>().unwrap() - 1)]);
    let (burn_in, node) = (concat!(env!("CARGO_MANIFEST_DIR"), "/lab/burn-in.sh"), cluster.say("hostname", &["-s"]));
    let burn = |folder| cluster.say(burn_in, &[&node, "cpu", "0.1s", folder, "--filter", "large[f32]"]);
    let [burnt, dead] = ["burnt", "dead"].map(burn);
    cluster.say("scancel", &[&(dead.parse::<u32>().unwrap() - 1).to_string()]);
    cluster.say("scontrol", &["update", "PartitionName=all", "State=UP"]);

    assert_eq!(cluster.exit_code(&sound), "0:0", "{}", read(&project, "night 100%/summary.txt"));
    let merged: Value = serde_json::from_str(&read(&project, "night 100%/report.json")).unwrap();
    assert_eq!(timeless(&merged), timeless(&whole.report));
    assert_eq!((&merged["devices"], merged["runs"].as_array().unwrap().len()), (&whole.report["devices"], 3));

    assert_eq!(cluster.exit_code(&lossy), "1:0");
    assert!(read(&project, "lossy/summary.txt").contains("shard 2/3 is missing"));
    assert_eq!(cluster.command(script).args(arguments("lossy")).output().unwrap().status.code(), Some(2));

    // One device passes its checks, and has no other to be compared with.
    assert_eq!([cluster.exit_code(&burnt), cluster.exit_code(&dead)], ["3:0", "1:0"]);
    let summary = read(&project, "burnt/summary.txt");
    assert!(summary.contains("1 passed") && summary.contains("--outliers compared nothing"), "{summary}");
    assert!(read(&project, "dead/summary.txt").contains(&format!("none on {node}: 0 passed")));
}

/// Daemons with their own key, socket, ports and state: they never meet a Slurm that the machine has.
struct Cluster<'a> {
    project: &'a Project,
    daemons: Vec<Child>,
}

impl Cluster<'_> {
    fn start(project: &Project) -> Cluster<'_> {
        let mut cluster = Cluster { project, daemons: Vec::new() };
        let folder = project.path("slurm").display().to_string();
        let (host, user) = (cluster.say("hostname", &["-s"]), cluster.say("id", &["-un"]));
        let ports = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [controller, node] = ports.map(|listener| listener.local_addr().unwrap().port());
        project.write(
            "slurm/slurm.conf",
            format!(
                include_str!("slurm.conf"),
                folder = folder,
                host = host,
                user = user,
                controller = controller,
                node = node
            ),
        );
        let mut key = [0; 64];
        std::io::Read::read_exact(&mut fs::File::open("/dev/urandom").unwrap(), &mut key).unwrap();
        project.write("slurm/key", key);
        fs::set_permissions(project.path("slurm/key"), fs::Permissions::from_mode(0o600)).unwrap();

        let files = ["socket", "key-file", "pid-file", "seed-file"].into_iter().zip(["socket", "key", "pid", "seed"]);
        let files: Vec<String> = files.map(|(option, name)| format!("--{option}={folder}/{name}")).collect();
        // Without --force, munged refuses a socket that other users cannot reach.
        cluster.daemon("munged", &["--foreground", "--force", &files[0], &files[1], &files[2], &files[3]]);
        wait_for("munged", || project.path("slurm/socket").exists().then_some(()));
        cluster.daemon("slurmctld", &["-D"]);
        wait_for("slurmctld", || std::net::TcpStream::connect((host.as_str(), controller)).ok());
        cluster.daemon("slurmd", &["-D"]);
        wait_for("the node", || (cluster.say("sinfo", &["-h", "-o", "%t"]) == "idle").then_some(()));
        cluster
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", format!("{}:/usr/sbin", env::var("PATH").unwrap()));
        command.env("SLURM_CONF", self.project.path("slurm/slurm.conf")).env("GPUSPEC", env!("CARGO_BIN_EXE_gpuspec"));
        command.env("GPUSPEC_CACHE_DIR", self.project.path("cache")).current_dir(self.project.path(""));
        command
    }

    fn daemon(&mut self, program: &str, arguments: &[&str]) {
        let log = fs::File::options().create(true).append(true).open(self.project.path("slurm/log")).unwrap();
        self.daemons.push(self.command(program).args(arguments).stdout(Stdio::null()).stderr(log).spawn().unwrap());
    }

    fn say(&self, program: &str, arguments: &[&str]) -> String {
        let output = self.command(program).args(arguments).output().unwrap();
        assert!(output.status.success(), "{program}: {output:?}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    fn exit_code(&self, job: &str) -> String {
        wait_for("the merge", || {
            let job = self.say("scontrol", &["show", "job", job]);
            let ended = job.contains("JobState=COMPLETED") || job.contains("JobState=FAILED");
            job.split_whitespace()
                .find_map(|field| field.strip_prefix("ExitCode="))
                .filter(|_| ended)
                .map(str::to_owned)
        })
    }
}

impl Drop for Cluster<'_> {
    fn drop(&mut self) {
        for daemon in self.daemons.iter_mut().rev() {
            let _ = daemon.kill();
            let _ = daemon.wait();
        }
        if std::thread::panicking() {
            eprintln!("{}", fs::read_to_string(self.project.path("slurm/log")).unwrap_or_default());
        }
    }
}
