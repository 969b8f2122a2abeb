use super::ChildIo::*;
use super::*;
use crate::util::Key;

const GRACE: Duration = Duration::from_secs(2);

fn io(processes: &mut Processes) -> Vec<ChildIo> {
    core::iter::from_fn(|| processes.poll_io(Time::ZERO)).collect()
}

fn add(processes: &mut Processes, command: usize, timeout: Duration) -> ChildId {
    let id = ChildId(Key::from_bits(1 << 32 | command as u64).unwrap());
    processes.add(id, command, timeout);
    id
}

fn running(processes: &mut Processes) -> ChildId {
    let id = add(processes, 0, Duration::MAX);
    assert_eq!(io(processes), [Spawn(id, 0)]);
    assert!(processes.spawned(id, Time::ZERO));
    for piece in ["jjson", "rpc"] {
        processes.note_output(id, piece.as_bytes(), Time::ZERO);
    }
    id
}

/// Lets the one timer run out, and returns the second at which it did.
fn escalate(processes: &mut Processes) -> u64 {
    let due = processes.next_deadline().unwrap();
    let id = processes.pop_due(due).unwrap();
    processes.escalate(id, due);
    due.seconds()
}

#[test]
fn the_ladder_is_end_of_input_then_term_then_kill() {
    let mut processes = Processes::new(1, 1, GRACE);
    let id = running(&mut processes);
    processes.write_line(id, Json::trusted("bye"));
    processes.stop(id, Time::ZERO);
    assert_eq!((io(&mut processes), processes.input(id)), ([Write(id)].into(), &b"bye\n"[..]));
    processes.consume_input(id, 4);
    assert_eq!(io(&mut processes), [CloseStdin(id)]);
    assert_eq!((escalate(&mut processes), io(&mut processes)), (2, [Terminate(id)].into()));
    assert_eq!((escalate(&mut processes), io(&mut processes)), (4, [Kill(id)].into()));
    assert_eq!(processes.next_deadline(), None);
    processes.exited(id, Time::ZERO);
    assert_eq!(io(&mut processes), [Release(id)]);
    assert!(processes.is_finished());
}

#[test]
fn descendants_that_keep_stdout_open_get_their_grace() {
    let mut processes = Processes::new(1, 1, GRACE);
    let id = running(&mut processes);
    processes.stop(id, Time::ZERO);
    processes.exited(id, Time::ZERO);
    assert_eq!(io(&mut processes), [CloseStdin(id), Terminate(id)]);
    assert_eq!((escalate(&mut processes), io(&mut processes)), (2, [Release(id)].into()));
}

#[test]
fn a_queued_process_waits_for_a_stopping_one_and_its_timer_waits_too() {
    let mut processes = Processes::new(1, 1, GRACE);
    let first = running(&mut processes);
    let [dropped, second] =
        [1, 2].map(|command| add(&mut processes, command, Duration::from_secs(60)));
    processes.stop(dropped, Time::ZERO);
    processes.stop(first, Time::ZERO);
    assert_eq!(io(&mut processes), [CloseStdin(first)]);
    processes.stdout_ended(first);
    processes.exited(first, Time::ZERO);
    assert_eq!(io(&mut processes), [Release(first), Spawn(second, 2)]);
    assert_eq!(processes.next_deadline(), None);
    processes.spawned(second, Time::ZERO + GRACE);
    assert_eq!(processes.next_deadline().map(Time::seconds), Some(62));
    assert!(!processes.spawned(second, Time::ZERO) && !processes.spawn_failed(first));
    processes.check_invariants();
}

#[test]
fn stderr_comes_in_whole_lines_of_bounded_length() {
    let mut processes = Processes::new(1, 1, GRACE);
    let id = running(&mut processes);
    assert_eq!(processes.read_stderr(id, &mut &b"on"[..]), None);
    let mut bytes = &b"e\ntwo"[..];
    assert_eq!(processes.read_stderr(id, &mut bytes).unwrap(), b"one\n");
    assert_eq!(processes.read_stderr(id, &mut bytes), None);
    assert_eq!(processes.read_stderr(id, &mut &[b'x'; 9000][..]), None);
    let line = processes.read_stderr(id, &mut &b"\n"[..]).unwrap();
    assert_eq!((&line[..4], line.len()), (&b"twox"[..], LONGEST_STDERR_LINE));
}
