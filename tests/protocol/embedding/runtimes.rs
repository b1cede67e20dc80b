//! A broker does not depend on its caller's runtime, nor on being alone in its process.

use super::*;

/// The client blocks the only thread of the runtime.
async fn serve_a_blocking_client() {
    let broker = Broker::temporary().topic(TOPIC).start().await.unwrap();
    client(&broker).append(TOPIC, &Batch::of(["a"]));
    broker.restart().await.unwrap();
    assert_eq!(client(&broker).values(TOPIC), ["a"]);

    // Blocking calls too, even once the task has used up its budget.
    while tokio::task::coop::has_budget_remaining() {
        tokio::task::consume_budget().await;
    }
    broker.run_policies().wait().unwrap();
}

#[tokio::test]
async fn under_a_runtime_of_one_thread() {
    serve_a_blocking_client().await;
}

#[tokio::test(start_paused = true)]
async fn under_paused_time() {
    serve_a_blocking_client().await;
}

#[test]
fn it_outlives_the_runtime_that_started_it() {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let broker = runtime.block_on(Broker::temporary().topic(TOPIC).start()).unwrap();
    drop(runtime);
    assert_eq!(client(&broker).append(TOPIC, &Batch::of(["a"])), 0);
}

#[test]
fn many_brokers_in_one_process_share_nothing() {
    let brokers = std::thread::scope(|scope| {
        let starting = [(); 12].map(|()| scope.spawn(|| start_with(&[])));
        starting.map(|thread| thread.join().unwrap())
    });
    let mut brokers = Vec::from(brokers);
    for (broker, client) in &mut brokers {
        client.append(TOPIC, &Batch::of([broker.bootstrap_servers()]));
    }
    let (first, mut emptied) = brokers.remove(0);
    first.advance_clock(DAY * 8).wait().unwrap();
    assert_eq!(emptied.values(TOPIC), [""; 0]);
    drop(first);

    for (broker, client) in &mut brokers {
        broker.run_policies().wait().unwrap();
        assert_eq!(client.values(TOPIC), [broker.bootstrap_servers()]);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn it_installs_neither_a_signal_handler_nor_a_subscriber() {
    let (broker, mut client) = start_with(&[]);
    client.append(TOPIC, &Batch::of(["a"]));
    broker.run_policies().wait().unwrap();

    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let caught = status.lines().find_map(|line| line.strip_prefix("SigCgt:")).unwrap();
    let caught = u64::from_str_radix(caught.trim(), 16).unwrap();
    let caught = Vec::from_iter((1..32).filter(|signal| caught >> (signal - 1) & 1 == 1));
    // Rust's runtime has these two, to report a stack overflow. Wasmtime would add SIGILL.
    assert_eq!(caught, [libc::SIGBUS, libc::SIGSEGV]);
    assert!(!tracing::dispatcher::has_been_set());
}

#[cfg(target_os = "linux")]
#[test]
fn no_thread_or_descriptor_outlives_a_broker_or_a_start() {
    if !is_alone_with(&[]) {
        return;
    }
    let count = |what: &str| std::fs::read_dir(format!("/proc/self/{what}")).unwrap().count();
    // The first use leaves what a process has once: tokio's pipe for signals, and compiled code.
    drop(start_with(&[]));
    let descriptors = count("fd");

    let builder = Broker::temporary().volumes(3).http("127.0.0.1:0");
    let broker = builder.clone().topic(TOPIC).start().wait().unwrap();
    broker.restart().wait().unwrap();
    drop(broker);
    assert!(builder.clone().topic("no spaces").start().wait().is_err());
    assert!(futures_util::FutureExt::now_or_never(builder.start()).is_none());

    assert_eq!(count("fd"), descriptors);
    // The kernel lists a thread for a moment after it has been joined.
    eventually("only the test's threads are left", || {
        let threads = std::fs::read_dir("/proc/self/task").unwrap().flatten();
        let mut names = threads.flat_map(|it| std::fs::read_to_string(it.path().join("comm")));
        names.all(|name| name != "ottla\n")
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_child_that_has_copies_of_its_descriptors_keeps_neither_ports_nor_locks() {
    use std::io::{Read, Write};
    use std::os::unix::net::UnixStream;
    use std::os::unix::process::CommandExt;

    // The child would hold the descriptors of other tests too.
    if !is_alone_with(&[]) {
        return;
    }
    let broker = Broker::temporary().http("127.0.0.1:0").start().wait().unwrap();
    let (mut ours, mut its) = UnixStream::pair().unwrap();
    its.set_read_timeout(Some(crate::harness::PATIENCE)).unwrap();
    let mut child = std::process::Command::new("/bin/true");
    let pause = move || its.write_all(&[0]).and_then(|()| its.read_exact(&mut [0]));
    #[expect(unsafe_code, reason = "holds a child between fork and exec")]
    // SAFETY: It only reads and writes a socket, which neither allocates nor locks.
    unsafe {
        child.pre_exec(pause)
    };
    let running = std::thread::spawn(move || child.status());

    ours.read_exact(&mut [0]).unwrap();
    let restarted = broker.restart().wait();
    ours.write_all(&[0]).unwrap();
    restarted.unwrap();
    assert!(running.join().unwrap().unwrap().success());
}
