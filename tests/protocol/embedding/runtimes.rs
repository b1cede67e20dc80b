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
