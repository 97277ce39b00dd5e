//! Takes each executor's pulse once a second, and acts on the verdicts.
//!
//! An executor that is set aside gets no tasks and is not listed, so whoever waits for its blocks gives up. Its jobs are
//! cancelled, and their drivers submit them again.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpc;
use ballista_core::serde::protobuf::{ExecutorStoppedParams, UpdateTaskStatusParams};
use ballista_core::serde::scheduler::ExecutorMetadata;
use ballista_scheduler::state::execution_graph::RunningTaskInfo;
use futures::future::join_all;
use itertools::Itertools;
use tokio::time::MissedTickBehavior;
use tonic::Request;

use super::health::{Health, review};
use super::placement::Placement;
use super::server::Server;
use crate::metrics::SchedulerMetrics;
use crate::network::Network;
use crate::pulse::{self, Pulse};
use crate::wire::LONGEST_PAUSE;

const ROUND: Duration = Duration::from_secs(1);
const FORGOTTEN_AFTER: Duration = Duration::from_secs(3600);

struct Member {
    executor: ExecutorMetadata,
    health: Health,
}

pub struct Monitor {
    server: Server,
    placement: Arc<Placement>,
    network: Network,
    http: reqwest::Client,
    metrics: SchedulerMetrics,
    /// By id. Ballista drops an executor that does not take a task, but it stays here until it is known to be gone.
    members: HashMap<String, Member>,
    /// The tasks of jobs that have ended.
    ended: Vec<RunningTaskInfo>,
}

impl Monitor {
    pub fn new(
        server: Server,
        placement: Arc<Placement>,
        network: Network,
        metrics: SchedulerMetrics,
    ) -> reqwest::Result<Self> {
        let http = network.http().build()?;
        Ok(Self { server, placement, network, http, metrics, members: HashMap::new(), ended: Vec::new() })
    }

    pub async fn run(mut self) {
        let mut rounds = tokio::time::interval(ROUND);
        rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            rounds.tick().await;
            let gone = self.take_pulses().await;
            let aside = self.judge();
            self.placement.set_aside(&aside | &gone);
            self.cancel_jobs_on(&(&aside | &gone)).await;
            self.update_members(&gone).await;
            self.stop_leftover_tasks(&aside).await;
            self.place_waiting_jobs().await;
            self.metrics.executors.set((self.members.len() - aside.len()) as i64);
            self.metrics.executors_aside.set(aside.len() as i64);
            self.metrics.tasks.set(self.server.state.task_manager.get_running_job_cache().len() as i64);
        }
    }

    /// Gives the executors that are gone, which are members no longer.
    async fn take_pulses(&mut self) -> HashSet<String> {
        let pulses =
            join_all(self.members.values().map(|member| pulse::take(&self.network, &self.http, &member.executor)))
                .await;
        let mut gone = HashSet::new();
        for (Member { executor, health }, pulse) in self.members.values_mut().zip(pulses) {
            match pulse {
                Pulse::Late(lateness) => health.hear(Some(lateness)),
                Pulse::Silent if health.silence() < FORGOTTEN_AFTER => health.hear(None),
                Pulse::Silent | Pulse::Gone => {
                    tracing::warn!(executor = address(executor), "executor left");
                    self.metrics.executors_left.inc();
                    gone.insert(executor.id.clone());
                }
            }
        }
        self.members.retain(|id, _| !gone.contains(id));
        gone
    }

    /// Gives the executors that are aside.
    fn judge(&mut self) -> HashSet<String> {
        review(&mut self.members.values_mut().map(|member| &mut member.health).collect_vec());
        let earlier = self.placement.aside();
        for (id, Member { executor, health }) in &self.members {
            let executor = address(executor);
            match (earlier.contains(id), health.is_aside) {
                (false, true) if health.silence().is_zero() => {
                    tracing::warn!(executor, "executor is far slower than the others, and is set aside");
                }
                (false, true) => tracing::warn!(executor, "executor does not answer, and is set aside"),
                (true, false) => tracing::info!(executor, "executor is back in service"),
                _ => {}
            }
        }
        self.members.iter().filter(|(_, member)| member.health.is_aside).map(|(id, _)| id.clone()).collect()
    }

    async fn cancel_jobs_on(&self, executors: &HashSet<String>) {
        let running = self.server.state.task_manager.get_running_job_cache();
        for job in self.placement.jobs_on(executors) {
            if running.contains_key(&job) {
                let _ = self.server.cancel_job(job).await;
            }
        }
    }

    /// Learns of new executors, and has Ballista drop those that it would try to reach in vain. A heartbeat brings one back.
    async fn update_members(&mut self, gone: &HashSet<String>) {
        for executor in self.placement.registered().await {
            let is_lost = self.members.get(&executor.id).is_some_and(|member| member.health.silence() > LONGEST_PAUSE);
            if is_lost || gone.contains(&executor.id) {
                let stopped = ExecutorStoppedParams { executor_id: executor.id, reason: "it has no pulse".to_owned() };
                let _ = self.server.executor_stopped(Request::new(stopped)).await;
            } else if !self.members.contains_key(&executor.id) {
                tracing::info!(executor = address(&executor), slots = executor.specification.vcores, "executor joined");
                self.members.insert(executor.id.clone(), Member { executor, health: Health::default() });
            }
        }
    }

    /// A cancellation can overtake its task, or miss a paused executor. So a round after its job has ended, or when its
    /// executor is back, every task is cancelled once more. That does nothing to one that has stopped.
    async fn stop_leftover_tasks(&mut self, aside: &HashSet<String>) {
        let due = self.ended.extract_if(.., |task| !aside.contains(&task.executor_id)).collect();
        let _ = self.server.state.executor_manager.cancel_running_tasks(due).await;
        self.ended.extend(self.placement.take_ended(|| self.server.state.task_manager.get_running_job_cache()));
    }

    /// Ballista places jobs only upon an event, and knows neither that an executor is back nor that a backup is due. An empty
    /// report on an executor's tasks is such an event.
    async fn place_waiting_jobs(&self) {
        for (id, _) in self.members.iter().filter(|(_, member)| !member.health.is_aside) {
            if self.server.state.executor_manager.get_executor_hearbeat(id).is_some() {
                let report = UpdateTaskStatusParams { executor_id: id.clone(), task_status: Vec::new() };
                let _ = SchedulerGrpc::update_task_status(&self.server, Request::new(report)).await;
                return;
            }
        }
    }
}

fn address(executor: &ExecutorMetadata) -> String {
    format!("{}:{}", executor.host, executor.port)
}
