//! The pending jobs that a runner could take.
//!
//! GitLab returns an empty list when the credential may not see the jobs. So each query also checks the credential's
//! permission, and a missing permission is never taken for an empty queue.

use std::time::Duration;

use chrono::{TimeDelta, Utc};
use longeron_core::Time;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;

use crate::{
    Client, Error, Owner, ProjectId, Reason, Runner,
    clock::Skew,
    graphql::{self, BACKOFF_AFTER_REFUSAL, PageInfo, Permissions, Response, runner_id},
    route::Route,
};

pub(crate) const COMPATIBLE: &str = "query($id: CiRunnerID!) { runner(id: $id) { paused userPermissions { updateRunner } } \
    jobs(statuses: [PENDING], compatibleRunnerId: $id, first: 100) { count nodes { queuedAt } } }";
pub(crate) const ALL: &str = "query($id: CiRunnerID!, $after: String) { \
    runner(id: $id) { paused userPermissions { updateRunner } } \
    jobs(statuses: [PENDING], first: 100, after: $after) { \
    nodes { tags queuedAt } pageInfo { hasNextPage endCursor } } }";
/// Pages of 100 that are read of one list. GitLab itself stops counting at about as many.
const MAX_PAGES: usize = 10;
/// How long the list of a group's projects is cached.
const PROJECTS_TTL: TimeDelta = TimeDelta::minutes(5);
/// The longest that one request waits out a rate limit. Failing would discard the pages that were already read.
const MAX_THROTTLE_WAIT: TimeDelta = TimeDelta::seconds(30);

/// The pending jobs at one moment.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Pending {
    /// How many jobs wait.
    pub count: usize,
    /// When some or all of those jobs were queued, by this machine's clock.
    pub queued_at: Vec<Time>,
}

/// Polls the pending jobs of one runner.
#[derive(Debug)]
pub struct JobQueue {
    client: Client,
    runner: u64,
    /// Until this time, jobs are matched locally without first trying `compatibleRunnerId`.
    fall_back_until: Option<Time>,
    projects: Option<(Time, Vec<ProjectId>)>,
}

#[derive(Deserialize)]
struct Data {
    runner: Option<RunnerNode>,
    jobs: Option<Jobs>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RunnerNode {
    paused: bool,
    user_permissions: Permissions,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Jobs {
    count: Option<usize>,
    nodes: Vec<Option<Job>>,
    page_info: Option<PageInfo>,
}

/// A job, as REST or GraphQL returns it.
#[derive(Deserialize)]
struct Job {
    #[serde(alias = "tag_list")]
    tags: Option<Vec<String>>,
    #[serde(rename = "queuedAt")]
    queued_at: Option<Time>,
    queued_duration: Option<f64>,
}

impl Job {
    fn matches(&self, runner: &Runner) -> bool {
        match self.tags.as_deref().unwrap_or_default() {
            [] => runner.run_untagged,
            tags => tags.iter().all(|tag| runner.tag_list.contains(tag)),
        }
    }

    fn since(&self, skew: Skew) -> Option<Time> {
        let waited = || TimeDelta::from_std(Duration::try_from_secs_f64(self.queued_duration?).ok()?).ok();
        self.queued_at.map(|at| skew.to_local(at)).or_else(|| Utc::now().checked_sub_signed(waited()?))
    }
}

impl Pending {
    fn add(&mut self, job: &Job, skew: Skew) {
        self.count += 1;
        self.queued_at.extend(job.since(skew));
    }
}

impl JobQueue {
    /// The queue of the runner with this ID.
    pub fn new(client: Client, runner: u64) -> Self {
        Self { client, runner, fall_back_until: None, projects: None }
    }

    /// Counts the jobs. An error never stands for "none". A paused runner has none.
    pub async fn read(&mut self) -> Result<Pending, Error> {
        match self.match_on_server().await? {
            Some(pending) => Ok(pending),
            None => self.match_locally().await,
        }
    }

    /// Has GitLab do the matching. `None` if it cannot, or will not for this credential.
    async fn match_on_server(&mut self) -> Result<Option<Pending>, Error> {
        let now = Utc::now();
        if self.fall_back_until.is_some_and(|until| now < until) || !self.client.transport.account.may_try_graphql(now)
        {
            return Ok(None);
        }
        Ok(match self.query_jobs(COMPATIBLE, json!({"id": runner_id(self.runner)})).await {
            Ok(Some((true, ..))) => Some(Pending::default()),
            Ok(Some((_, Jobs { count: Some(count), nodes, .. }, skew))) => {
                let queued_at = nodes.iter().flatten().filter_map(|job| job.since(skew)).collect();
                Some(Pending { count, queued_at })
            }
            Ok(_) => {
                self.fall_back_until = Some(now + BACKOFF_AFTER_REFUSAL);
                None
            }
            // Matching locally would fail in the same way.
            Err(error) if matches!(error.reason(), Reason::Throttled(_) | Reason::NotSent) => return Err(error),
            Err(_) => None,
        })
    }

    /// Whether the runner is paused, and the jobs. `None` unless the answer is whole and the credential may know it.
    async fn query_jobs(&self, query: &str, variables: serde_json::Value) -> Result<Option<(bool, Jobs, Skew)>, Error> {
        let transport = &self.client.transport;
        let response = retry_while_throttled(|| {
            graphql::query::<Data>(transport, Route::BATCH, query, variables.clone(), transport.timeout)
        })
        .await?;
        Ok(match response {
            Some(Response { data: Data { runner: Some(runner), jobs: Some(jobs) }, is_partial: false, skew }) => {
                runner.user_permissions.update_runner.then_some((runner.paused, jobs, skew))
            }
            _ => None,
        })
    }

    async fn match_locally(&mut self) -> Result<Pending, Error> {
        let runner = retry_while_throttled(|| self.client.poll_runner(self.runner)).await?;
        let runner = runner.ok_or_else(|| Error::new(Reason::RunnerGone, "the runner no longer exists"))?;
        let mut pending = Pending::default();
        if runner.paused {
            return Ok(pending);
        }
        if runner.runner_type == "instance_type" {
            return self.of_instance(&runner).await;
        }
        let (projects, mut refusals) = (self.projects_of(&runner).await?, 0);
        for project in &projects {
            match self
                .list::<Job>(Route::PROJECT_JOBS, &format!("projects/{project}/jobs"), &[("scope[]", "pending")])
                .await
            {
                Ok((jobs, skew)) => {
                    jobs.iter().filter(|job| job.matches(&runner)).for_each(|job| pending.add(job, skew))
                }
                // This project was deleted or has CI off. Skip it, unless every project refuses.
                Err(error) if is_inaccessible(&error) && refusals + 1 < projects.len() => refusals += 1,
                Err(error) => return Err(error),
            }
        }
        Ok(pending)
    }

    async fn of_instance(&self, runner: &Runner) -> Result<Pending, Error> {
        let (mut pending, mut after) = (Pending::default(), None);
        for _ in 0..MAX_PAGES {
            let why = "only GraphQL lists an instance's jobs, and only for an administrator: use such a credential, \
                       with the scope read_api";
            let page = self.query_jobs(ALL, json!({"id": runner_id(self.runner), "after": after})).await?;
            let (_, jobs, skew) = page.ok_or_else(|| Error::new(Reason::Denied, why))?;
            jobs.nodes.iter().flatten().filter(|job| job.matches(runner)).for_each(|job| pending.add(job, skew));
            after = jobs.page_info.and_then(PageInfo::next_cursor);
            if after.is_none() {
                break;
            }
        }
        Ok(pending)
    }

    async fn projects_of(&mut self, runner: &Runner) -> Result<Vec<ProjectId>, Error> {
        #[derive(Deserialize)]
        struct Project {
            id: ProjectId,
            builds_access_level: Option<String>,
        }
        let why =
            "the credential's user belongs to none of the runner's projects or groups, and so cannot see its jobs";
        let group = match runner.assignments().next().ok_or_else(|| Error::new(Reason::Denied, why))? {
            Owner::Group(group) => group,
            _ => return Ok(runner.projects.iter().map(|project| project.id).collect()),
        };
        if let Some((_, projects)) = self.projects.as_ref().filter(|(until, _)| Utc::now() < *until) {
            return Ok(projects.clone());
        }
        let query = [("include_subgroups", "true"), ("with_shared", "false"), ("archived", "false")];
        let (found, _) =
            self.list::<Project>(Route::GROUP_PROJECTS, &format!("groups/{group}/projects"), &query).await?;
        if found.len() >= MAX_PAGES * 100 {
            let why = "the group has 1,000 projects or more, too many to ask one by one: use a credential of the \
                       group's Owner with the scope read_api, on GitLab 18.1 or later";
            return Err(Error::new(Reason::Refused, why));
        }
        // A project with CI turned off refuses to list its jobs.
        let with_ci = found.iter().filter(|project| project.builds_access_level.as_deref() != Some("disabled"));
        let projects: Vec<_> = with_ci.map(|project| project.id).collect();
        self.projects = Some((Utc::now() + PROJECTS_TTL, projects.clone()));
        Ok(projects)
    }

    async fn list<T: DeserializeOwned>(
        &self,
        route: Route,
        path: &str,
        query: &[(&str, &str)],
    ) -> Result<(Vec<T>, Skew), Error> {
        let (transport, mut all, mut page) = (&self.client.transport, Vec::new(), 0);
        loop {
            page += 1;
            transport.account.wait_for_job_list().await;
            let reply = retry_while_throttled(|| {
                let mut request = transport.get(route, path);
                let paging = [("per_page", "100".to_owned()), ("page", page.to_string())];
                request.url.query_pairs_mut().extend_pairs(query).extend_pairs(paging);
                transport.send(request)
            })
            .await?;
            let rows: Vec<T> = reply.json()?;
            let is_last = rows.len() < 100 || page == MAX_PAGES;
            all.extend(rows);
            if is_last {
                return Ok((all, reply.skew));
            }
        }
    }
}

fn is_inaccessible(error: &Error) -> bool {
    matches!(error.reason(), Reason::OwnerNotFound | Reason::Denied)
}

async fn retry_while_throttled<T, F: Future<Output = Result<T, Error>>>(request: impl Fn() -> F) -> Result<T, Error> {
    let deadline = Utc::now() + MAX_THROTTLE_WAIT;
    loop {
        let outcome = request().await;
        match outcome.as_ref().err().map(Error::reason) {
            Some(Reason::Throttled(until)) if until.max(Utc::now()) < deadline => {
                let wait = (until - Utc::now()).to_std().unwrap_or_default();
                tokio::time::sleep(wait.max(Duration::from_millis(100))).await;
            }
            _ => return outcome,
        }
    }
}
