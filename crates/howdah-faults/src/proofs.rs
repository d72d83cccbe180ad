//! Interrupting a job at every storage call, and comparing what comes of it with a clean run.

use std::{
    fmt::Debug,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::mpsc,
    time::Duration,
};

use howdah_core::Result;
use howdah_job::Context;

use crate::{Fault, Injector, World, faulty::only_reads};

type Job<'a> = &'a (dyn Fn(&Context) -> Result<()> + Sync);

/// A job and what must be true of it.
pub struct Scenario<'a, Outcome> {
    /// The starting point. Each trial gets a fork of it.
    pub world: &'a World,
    pub job: Job<'a>,
    /// What users would see, without anything that differs between clean runs, such as fresh names.
    pub observe: &'a (dyn Fn(&World) -> Outcome + Sync),
    /// Asserts what holds at every moment, even straight after a crash: above all, that no record is lost.
    pub always: &'a (dyn Fn(&World) + Sync),
}

impl<Outcome: PartialEq + Debug> Scenario<'_, Outcome> {
    /// Runs the job on a fork of `world`, and returns the outcome and the calls that it made.
    fn clean_run(&self, world: &World) -> (Outcome, Vec<String>) {
        let (world, counter) = (world.fork(), Injector::default());
        (self.job)(&world.context_with(&counter)).expect("a run without faults");
        (self.always)(&world);
        let outcome = (self.observe)(&world);
        world.lose_power();
        assert_eq!(
            (self.observe)(&world),
            outcome,
            "what a run reported as done must survive a power loss"
        );
        (outcome, counter.calls())
    }

    fn fail_then_converge(&self, start: &World, call: usize, fault: Fault, expected: &Outcome) {
        let world = start.fork();
        if world.run_failing(call, fault, self.job).is_ok() {
            assert_eq!(
                &(self.observe)(&world),
                expected,
                "a run that reports success must be complete"
            );
        }
        (self.always)(&world);
        (self.job)(&world.context()).expect("the run after the fault");
        (self.always)(&world);
        assert_eq!(
            &(self.observe)(&world),
            expected,
            "the run after the fault must converge"
        );
    }
}

/// Names the trial when an assertion in it fails.
fn trial(name: impl FnOnce() -> String, trial: impl FnOnce()) {
    if let Err(panic) = catch_unwind(AssertUnwindSafe(trial)) {
        eprintln!("failed trial: {}", name());
        resume_unwind(panic);
    }
}

/// Each fault at each call. A read has no effect, so failing after it is no new case.
fn faults_at(calls: &[String]) -> impl Iterator<Item = (usize, Fault)> {
    let all = (0..calls.len()).flat_map(|call| Fault::ALL.map(|fault| (call, fault)));
    all.filter(|(call, fault)| !(fault.takes_effect() && only_reads(&calls[*call])))
}

/// Fails every storage call in turn in every way, runs the job again, and compares with a clean
/// run. Returns the number of trials.
pub fn prove_crash_safe<Outcome: PartialEq + Debug>(scenario: &Scenario<'_, Outcome>) -> usize {
    let (expected, calls) = scenario.clean_run(scenario.world);
    assert!(!calls.is_empty(), "the job never touched a store");
    faults_at(&calls)
        .inspect(|&(call, fault)| {
            trial(
                || format!("{fault:?} at call {call}, {}", calls[call]),
                || scenario.fail_then_converge(scenario.world, call, fault, &expected),
            );
        })
        .count()
}

/// Crashes the job after each change that it makes, then crashes the next run after each of its
/// changes too. The cost is quadratic, so keep the scenario small. Returns the number of trials.
pub fn prove_recovery_crash_safe<Outcome: PartialEq + Debug>(
    scenario: &Scenario<'_, Outcome>,
) -> usize {
    let (expected, calls) = scenario.clean_run(scenario.world);
    let crashes = |calls: &[String]| -> Vec<(usize, Fault)> {
        faults_at(calls)
            .filter(|(_, fault)| matches!(fault, Fault::CrashAfter | Fault::PowerLoss))
            .collect()
    };
    let mut trials = 0;
    for (first, first_fault) in crashes(&calls)
        .into_iter()
        .filter(|(_, fault)| *fault == Fault::CrashAfter)
    {
        let crashed = scenario.world.fork();
        let _ = crashed.run_failing(first, first_fault, scenario.job);
        let (_, recovery_calls) = scenario.clean_run(&crashed);
        for (second, fault) in crashes(&recovery_calls) {
            trial(
                || {
                    format!(
                        "a crash after {}, then {fault:?} at {}",
                        calls[first], recovery_calls[second]
                    )
                },
                || scenario.fail_then_converge(&crashed, second, fault, &expected),
            );
            trials += 1;
        }
    }
    trials
}

/// Pauses the job before each storage call while `overtaker` takes its lock and runs to its end,
/// then lets the first run go on. The outcome must be that of the job after the overtaker, or of
/// the overtaker alone or after the job. Returns the number of trials.
pub fn prove_takeover_safe<Outcome: PartialEq + Debug>(
    scenario: &Scenario<'_, Outcome>,
    overtaker: Job<'_>,
) -> usize {
    let (_, calls) = scenario.clean_run(scenario.world);
    let in_turn = |jobs: &[Job<'_>]| {
        let world = scenario.world.fork();
        jobs.iter()
            .for_each(|job| job(&world.context()).expect("a run without faults"));
        (scenario.observe)(&world)
    };
    let allowed = [
        in_turn(&[overtaker]),
        in_turn(&[scenario.job, overtaker]),
        in_turn(&[overtaker, scenario.job]),
    ];
    for (call, description) in calls.iter().enumerate() {
        trial(
            || format!("paused before call {call}, {description}"),
            || {
                let world = scenario.world.fork();
                overtake(&world, call, scenario.job, overtaker);
                (scenario.always)(&world);
                let outcome = (scenario.observe)(&world);
                assert!(
                    allowed.contains(&outcome),
                    "{outcome:?} is none of {allowed:?}"
                );
                overtaker(&world.context()).expect("a run after both");
                (scenario.always)(&world);
            },
        );
    }
    calls.len()
}

fn overtake(world: &World, call: usize, job: Job<'_>, overtaker: Job<'_>) {
    let (paused, wait_for_pause) = mpsc::channel();
    let (resume, wait_for_resume) = mpsc::channel::<()>();
    let injector = Injector::pausing(call, move || {
        let _ = paused.send(());
        let _ = wait_for_resume.recv();
    });
    let first = world.context_with(&injector);
    drop(injector);
    std::thread::scope(|scope| {
        // Either outcome is right for the overtaken run; only what it does to the store matters.
        scope.spawn(move || drop(job(&first)));
        let _ = wait_for_pause.recv();
        let mut second = world.context();
        second.lock_options.stalled_after = Duration::ZERO;
        let outcome = overtaker(&second);
        drop(resume);
        outcome.expect("the run that takes over");
    });
}
