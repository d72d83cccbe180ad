//! The sink as one of a group.

use howdah_agent::{Context, Flow, Plan, Reader, Sink};
use howdah_core::Result;
use howdah_sim::bigquery::{Effect, Fault, Route};

use super::*;

const FAILOVER: &str = "g1.sinks = k1 k2\ng1.processor.type = failover\n\
                        g1.processor.priority.k1 = 1\ng1.processor.maxpenalty = 50";

/// Starts `k1` and `k2`, which are alike but for what `more` says.
fn start_two(rig: &Rig, more: &str) -> Agent {
    rig.start(&format!("{}{more}", rig.lines("").replace("k1.", "k2.")))
}

fn wait_until_the_first_is_well(agent: &Agent) {
    wait_until(|| {
        let problems = agent.monitor().problems();
        !problems.iter().any(|it| it.contains("sink k1"))
    });
}

#[test]
fn a_standby_sends_what_it_has_set_aside() {
    on_both(|rig| {
        let lines = format!("{FAILOVER}\nk1.tableId = missing\nk2.tableId = %{{table}}");
        let agent = start_two(&rig, &lines);
        put(&agent, numbered_with(0..5, |_| Some(("table", "odd"))));
        wait_until(|| agent.monitor().value("SINK.k2", "EventHeld") == 5);
        wait_until_the_first_is_well(&agent);
        rig.sim.create("p.d.odd", "n:INTEGER").unwrap();
        wait_until_empty(&agent);
        wait_until_well(&agent);
        assert!(rig.numbers("odd").into_iter().eq(0..5));
    });
}

#[test]
fn a_doubt_is_settled_while_another_sink_has_the_turn() {
    for lines in [
        format!("{FAILOVER}\nk1.tableId = missing"),
        "g1.sinks = k1 k2\ng1.processor.type = load_balance".to_owned(),
    ] {
        let rig = Rig::new("grpc");
        rig.sim
            .fail(Fault::on(Route::Append, Effect::DropReply).times(1));
        rig.sim
            .fail(Fault::on(Route::Finalize, Effect::Unavailable));
        let agent = start_two(&rig, &lines);
        put(&agent, numbered(0..5));
        wait_for_problem(&agent, "settling the last append");
        wait_until(|| agent.monitor().problems().len() == 1);
        rig.sim.clear_faults();
        wait_until_empty(&agent);
        wait_until_well(&agent);
        assert!(rig.numbers("t").into_iter().eq(0..5));
    }
}

#[test]
fn a_standby_that_owns_nothing_does_not_fail_the_health_check() {
    let rig = Rig::new("grpc");
    let lines = format!("{FAILOVER}\nk1.tableId = late\nk2.tableId = missing");
    let agent = start_two(&rig, &lines);
    put(&agent, numbered(0..5));
    wait_for_problem(&agent, "sink k2");
    rig.sim.create("p.d.late", "n:INTEGER").unwrap();
    wait_until_empty(&agent);
    wait_until_well(&agent);
    assert!(rig.numbers("late").into_iter().eq(0..5));
}

#[test]
fn tries_count_against_the_events_that_failed_and_no_others() {
    /// Takes ten events, and never any more.
    struct Once(bool);

    impl Sink for Once {
        fn process(&mut self, context: &Context, reader: &Reader) -> Result<Flow> {
            if !std::mem::replace(&mut self.0, true) {
                reader.ack(reader.take(10, 1 << 20)?.unwrap().span)?;
            }
            context.stop.sleep(std::time::Duration::from_millis(5));
            Ok(Flow::Busy)
        }
    }

    on_both(|rig| {
        for route in [Route::InsertAll, Route::CreateStream] {
            rig.sim.fail(Fault::on(route, Effect::Quota).times(2));
        }
        let mut registry = registry();
        registry.sink(&["once"], |_| Ok(Box::new(Once(false))));
        let lines = format!("k1.maxTryCount = 2\nk1.maxInFlight = 1\nk2.type = once\n{FAILOVER}");
        let plan = Plan::new(&properties(&rig.lines(&lines)), "a1", &registry);
        let agent = Agent::start(plan, environment()).unwrap();
        deliver(&agent, numbered(0..20));
        assert_eq!(rig.numbers("t"), Vec::from_iter(10..20));
        assert!(rig.letters().is_empty());
    });
}
