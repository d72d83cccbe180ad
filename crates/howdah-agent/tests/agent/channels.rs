use std::{fs, path::Path};

use howdah_agent::*;
use howdah_core::Kind;
use tempfile::tempdir;

use crate::support::*;

/// Runs a test on a memory channel and on a file channel, with a manual sink `k1`.
fn on_both(lines: &str, test: impl Fn(&Agent, &Channel, &Reader)) {
    let folder = tempdir().unwrap();
    for kind in [
        String::new(),
        file_channel(folder.path()) + "c1.maxFileSize = 2000\n",
    ] {
        let agent = start(&format!("{kind}k1.type = manual\n{lines}"));
        let channel = agent.channel("c1").unwrap();
        test(&agent, &channel, &channel.reader("k1"));
    }
}

fn segments(folder: &Path) -> Vec<std::path::PathBuf> {
    let names = files(folder)
        .into_keys()
        .filter(|name| name.contains("events"));
    names.map(|name| folder.join(name)).collect()
}

#[test]
fn any_mix_of_takes_releases_and_acks_delivers_each_event_once() {
    on_both("", |_, channel, reader| {
        let mut random = fastrand::Rng::with_seed(3);
        let (mut next, mut held, mut done) = (0, Vec::<Span>::new(), Vec::new());
        for step in 0.. {
            match random.u8(..6) {
                0 if step < 1500 => {
                    let count = random.usize(1..30);
                    channel.put(batch(next..next + count)).unwrap();
                    next += count;
                }
                1 | 2 => {
                    if let Some(taken) = reader
                        .take(random.usize(1..40), random.usize(..200))
                        .unwrap()
                    {
                        assert_eq!(
                            describe(&taken),
                            numbers(taken.span.start as usize..taken.span.end as usize)
                        );
                        held.push(taken.span);
                    }
                }
                3 if !held.is_empty() => {
                    reader.release(held.swap_remove(random.usize(..held.len())))
                }
                4 | 5 if !held.is_empty() => {
                    let span = held.swap_remove(random.usize(..held.len()));
                    done.extend(numbers(span.start as usize..span.end as usize));
                    reader.ack(span).unwrap();
                    assert!(reader.ack(span).is_err());
                }
                _ if step >= 1500 && channel.is_empty() => break,
                _ if step % 50 == 0 => channel.tidy().unwrap(),
                _ => {}
            }
        }
        done.sort_by_key(|it| it.parse::<usize>().unwrap());
        assert_eq!(done, numbers(0..next));
    });
}

#[test]
fn a_full_channel_pushes_back_but_an_empty_one_takes_any_batch() {
    on_both("c1.capacity = 5", |agent, channel, _| {
        channel.put(batch(0..8)).unwrap();
        assert_eq!(
            channel.put(batch(["no"])).unwrap_err().kind(),
            Kind::Retryable
        );
        wait_for_problem(agent, "capacity of 5 events");
        assert_eq!(drain(agent, "c1"), numbers(0..8));
        channel.put(batch(["yes"])).unwrap();
        assert!(agent.monitor().problems().is_empty());
    });
}

#[test]
fn the_size_stays_true_when_a_sink_overtakes_a_put() {
    let folder = tempdir().unwrap();
    let agent = start(&(file_channel(folder.path()) + "k1.type = null"));
    let size = || agent.monitor().value("CHANNEL.c1", "ChannelSize");
    howdah_core::parallel_map(8, 0..800, |number| {
        put(&agent, batch([number]));
        assert!(size() <= 800);
    });
    wait_until(|| agent.channel("c1").unwrap().is_empty());
    assert_eq!(size(), 0);
}

#[test]
fn a_memory_channel_is_bounded_in_bytes() {
    let agent = start("c1.byteCapacity = 10000");
    let channel = agent.channel("c1").unwrap();
    let stored = (0..)
        .take_while(|_| channel.put(batch(["x".repeat(1000)])).is_ok())
        .count();
    assert!((5..10).contains(&stored), "{stored}");
    assert_eq!(drain(&agent, "c1").len(), stored);
    channel.put(batch(["x".repeat(9000)])).unwrap();
}

#[test]
fn events_that_are_set_aside_do_not_block_the_rest() {
    on_both("c1.capacity = 5", |_, channel, reader| {
        let aside = reader.queue("held").unwrap();
        for first in [0, 5, 10] {
            channel.put(batch(first..first + 5)).unwrap();
            let taken = reader.take(5, 1000).unwrap().unwrap();
            let moves = vec![(aside, taken.batches[0].clone())];
            reader
                .commit(Commit {
                    acks: vec![taken.span],
                    moves,
                    ..Commit::default()
                })
                .unwrap();
        }
        assert_eq!((reader.backlog(Queue::MAIN), channel.len()), (0, 15));
        assert_eq!(
            describe(&reader.take_from(aside, 100, 1000).unwrap().unwrap()),
            numbers(0..15)
        );
    });
}

#[test]
fn pins_and_state_wait_for_their_sink_and_pass_on_when_it_is_gone() {
    let folder = tempdir().unwrap();
    let with_sink = |name: &str| {
        start(&format!(
            "{}{name}.type = manual",
            file_channel(folder.path())
        ))
    };
    let agent = with_sink("k1");
    put(&agent, batch(0..6));
    let reader = agent.channel("c1").unwrap().reader("k1");
    let [pinned, moved] = [(); 2].map(|()| reader.take(2, 1000).unwrap().unwrap());
    let commit = Commit {
        pins: vec![pinned.span],
        acks: vec![moved.span],
        moves: vec![(reader.queue("held").unwrap(), moved.batches[0].clone())],
        state: vec![("offset".into(), Some("7".into()))],
    };
    reader.commit(commit).unwrap();
    drop((agent, reader));

    let agent = with_sink("k1");
    let reader = agent.channel("c1").unwrap().reader("k1");
    assert_eq!(
        (reader.pinned(), &*reader.state()["offset"]),
        (vec![pinned.span], "7")
    );
    assert_eq!(drain(&agent, "c1"), ["4", "5"]);
    drop((agent, reader));

    assert_eq!(drain(&with_sink("k2"), "c1"), ["2", "3", "0", "1"]);
}

#[test]
fn space_is_freed_around_an_event_that_is_still_held() {
    let folder = tempdir().unwrap();
    let lines = file_channel(folder.path()) + "c1.maxFileSize = 1";
    let agent = start(&lines);
    (0..20).for_each(|number| put(&agent, batch([number])));
    let reader = agent.channel("c1").unwrap().reader("slow");
    reader.take(1, 1).unwrap().unwrap();
    assert_eq!(drain(&agent, "c1").len(), 19);
    wait_until(|| segments(folder.path()).len() == 1);
    drop((agent, reader));

    let agent = start(&lines);
    put(&agent, batch(["new"]));
    assert_eq!(drain(&agent, "c1"), ["0", "new"]);
    wait_until(|| segments(folder.path()).is_empty());
}

#[test]
fn a_backlog_larger_than_the_cache_comes_back_in_order() {
    let folder = tempdir().unwrap();
    let agent = start(&(file_channel(folder.path()) + "c1.maxFileSize = 3000000"));
    let bodies: Vec<_> = (0..3000).map(|number| format!("{number:4000}")).collect();
    bodies
        .chunks(70)
        .for_each(|chunk| put(&agent, batch(chunk)));
    assert!(drain(&agent, "c1") == bodies);
}

#[test]
fn a_torn_tail_is_dropped_and_logged() {
    let folder = tempdir().unwrap();
    let agent = start(&file_channel(folder.path()));
    put(&agent, batch(["whole"]));
    agent.stop().unwrap();
    let segment = &segments(folder.path())[0];
    let record = fs::read(segment).unwrap();
    fs::write(segment, [&record[..], &record[..record.len() - 1]].concat()).unwrap();

    let (environment, log) = logged();
    let agent = Agent::start(plan(&file_channel(folder.path())), environment).unwrap();
    put(&agent, batch(["next"]));
    assert_eq!(drain(&agent, "c1"), ["whole", "next"]);
    assert!(log.lock().contains("unfinished write"));
}

#[test]
fn damage_to_any_byte_stops_the_reader_until_the_operator_gives_those_events_up() {
    let record = 40 + 3;
    for position in (0..3 * record).step_by(4) {
        let folder = tempdir().unwrap();
        let lines = file_channel(folder.path());
        let agent = start(&lines);
        (0..3).for_each(|number| put(&agent, batch([number])));
        agent.stop().unwrap();
        let segment = &segments(folder.path())[0];
        let mut bytes = fs::read(segment).unwrap();
        bytes[position] ^= 0x10;
        fs::write(segment, &bytes).unwrap();

        let (agent, damaged) = (start(&lines), position / record);
        put(&agent, batch([3]));
        let reader = agent.channel("c1").unwrap().reader("test");
        if damaged > 0 {
            assert_eq!(reader.take(9, 99).unwrap().unwrap().len(), damaged);
        }
        let error = reader.take(9, 99).unwrap_err().to_string();
        assert!(
            error.contains(&format!("event {damaged} is damaged")),
            "{error}"
        );
        assert_eq!(fs::read(segment).unwrap(), bytes);
        drop((agent, reader));

        let agent = start(&(lines + "c1.skipDamagedRecords = true"));
        let mut intact = numbers(0..4);
        intact.remove(damaged);
        assert_eq!(drain(&agent, "c1"), intact);
        assert_eq!(agent.monitor().value("CHANNEL.c1", "EventDamagedCount"), 1);
    }
}

#[test]
fn a_missing_segment_or_ledger_is_not_taken_for_an_empty_one() {
    let folder = tempdir().unwrap();
    let lines = file_channel(folder.path()) + "c1.maxFileSize = 1";
    let agent = start(&lines);
    (0..2).for_each(|number| put(&agent, batch([number])));
    agent.stop().unwrap();
    fs::remove_file(&segments(folder.path())[0]).unwrap();
    let reader = start(&lines).channel("c1").unwrap().reader("test");
    assert_eq!(reader.take(9, 99).unwrap_err().kind(), Kind::BadData);
    drop(reader);

    for name in ["data/ledger-0", "data/ledger-1"] {
        fs::write(folder.path().join(name), "garbage").unwrap();
    }
    assert_eq!(
        Agent::start(plan(&lines), environment())
            .err()
            .unwrap()
            .kind(),
        Kind::BadData
    );
    assert_eq!(segments(folder.path()).len(), 1);
}

#[test]
fn a_folder_has_one_owner() {
    let folder = tempdir().unwrap();
    let _owner = start(&file_channel(folder.path()));
    let second = Agent::start(plan(&file_channel(folder.path())), environment());
    assert_eq!(second.err().unwrap().kind(), Kind::Locked);
}

#[test]
fn flumes_own_folders_are_refused_and_left_alone() {
    for name in [
        "data/log-1",
        "data/log-12.meta",
        "checkpoint/checkpoint",
        "checkpoint/inflightputs",
    ] {
        let folder = tempdir().unwrap();
        let path = folder.path().join(name);
        fs::create_dir(path.parent().unwrap()).unwrap();
        fs::write(&path, "events").unwrap();
        let error = Agent::start(plan(&file_channel(folder.path())), environment())
            .err()
            .unwrap();
        assert!(
            error.to_string().contains("To drain it, run Flume"),
            "{error}"
        );
        assert_eq!(
            files(folder.path()),
            [(name.to_owned(), b"events".to_vec())].into()
        );
    }
}
