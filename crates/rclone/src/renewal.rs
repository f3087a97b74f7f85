//! Keeps a running mount on its newest keys, and notices when a store stops taking them.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use forebay_fs_api::source::Redactor;
use serde_json::json;
use tokio::{sync::watch, task::JoinSet, time::Instant};

use crate::{
    daemon::Api,
    error::{Error, Result},
    log::Log,
    plan::Plan,
    pod, probe,
    remote::Remote,
    source::Source,
    vfs::store,
};

/// Each check is one request that a cloud bills, from every node.
const WHILE_WELL: Duration = Duration::from_secs(60);
const AFTER_AN_ERROR: Duration = Duration::from_secs(10);

#[derive(Default)]
struct State {
    /// By the mount's number.
    problems: BTreeMap<usize, String>,
    /// Whether what failed before is worth trying again.
    has_improved: bool,
}

/// A task for each mount, so that a store that hangs delays no other.
pub(crate) struct Renewal {
    config: String,
    plan: watch::Sender<Option<Arc<Plan>>>,
    state: watch::Sender<State>,
    _tasks: JoinSet<()>,
}

impl Renewal {
    pub(crate) fn start(api: &Api, log: &Log, remotes: Vec<Remote>) -> Self {
        let (plan, state) = (watch::Sender::new(None), watch::Sender::new(State::default()));
        let mut tasks = JoinSet::new();
        for (number, in_use) in remotes.into_iter().enumerate() {
            let mount = Mount { api: api.clone(), number, source: in_use.source.clone(), in_use };
            tasks.spawn(mount.follow(plan.subscribe(), log.clone(), state.clone()));
        }
        Self { config: String::new(), plan, state, _tasks: tasks }
    }

    /// Has each mount look at its files again. Says whether a store took new keys, or answers again.
    pub(crate) fn tick(&mut self) -> bool {
        let config = pod::config().unwrap_or_default();
        self.plan.send_modify(|plan| {
            if config != self.config {
                *plan = Plan::parse(&config).ok().map(Arc::new);
            }
        });
        self.config = config;
        let mut has_improved = false;
        self.state.send_modify(|state| has_improved = std::mem::take(&mut state.has_improved));
        has_improved
    }

    pub(crate) fn problem(&self) -> Option<String> {
        self.state.borrow().problems.values().next().cloned()
    }
}

struct Mount {
    api: Api,
    number: usize,
    /// The newest spec of this mount that still leads to the same objects.
    source: Source,
    in_use: Remote,
}

impl Mount {
    async fn follow(mut self, mut plans: watch::Receiver<Option<Arc<Plan>>>, log: Log, state: watch::Sender<State>) {
        let mut tried = Ok(self.in_use.parameters.clone());
        let (mut checked, mut errors, mut is_failing) = (Instant::now(), log.errors(), false);
        while plans.changed().await.is_ok() {
            let plan = plans.borrow_and_update().clone();
            let wanted = self.wanted(plan.as_deref(), Remote::resolve);
            let parameters = wanted.as_ref().map(|it| it.parameters.clone()).map_err(Error::clone);
            let is_new = parameters != tried;
            let pause = if is_failing || log.errors() != errors { AFTER_AN_ERROR } else { WHILE_WELL };
            if !is_new && checked.elapsed() < pause {
                continue;
            }
            (tried, errors) = (parameters, log.errors());
            let outcome = match wanted {
                Ok(wanted) => self.switch_to(wanted, is_new).await,
                Err(error) => Err(error),
            };
            state.send_modify(|state| match &outcome {
                Ok(()) => state.has_improved |= state.problems.remove(&self.number).is_some() || is_new,
                Err(error) => drop(state.problems.insert(self.number, error.to_string())),
            });
            (checked, is_failing) = (Instant::now(), outcome.is_err());
        }
    }

    /// The remote in use, with the present values of all that can change while it runs.
    ///
    /// Keys that are meant for another server or bucket are never taken: that edit needs a new pod.
    fn wanted(&mut self, plan: Option<&Plan>, resolve: impl Fn(&Source) -> Result<Remote>) -> Result<Remote> {
        let is_same_place = |remote: &Remote| remote.destination() == self.in_use.destination();
        // A mount that is now read-only may have a key that cannot write.
        let is_successor =
            |it: &&Source| it.folder == self.source.folder && (it.writable || !self.in_use.source.writable);
        let edited = plan.and_then(|plan| plan.sources.iter().find(is_successor));
        // An edit may name a Secret that this pod does not have.
        let present = match edited.and_then(|it| resolve(it).ok()).filter(is_same_place) {
            Some(edited) => edited,
            None => resolve(&self.source)?,
        };
        if !is_same_place(&present) {
            return Ok(self.in_use.clone());
        }
        self.source = present.source.clone();
        Ok(self.in_use.with_live_parameters_of(present))
    }

    /// Readers stay on the keys in use unless the store takes the new ones.
    async fn switch_to(&mut self, wanted: Remote, is_new: bool) -> Result<()> {
        let differs = wanted.parameters != self.in_use.parameters;
        if differs {
            let mut redactor = Redactor::default();
            [&self.in_use, &wanted].iter().for_each(|remote| remote.hide_secrets(&mut redactor));
            self.api.hide_too(self.number, redactor);
        }
        match probe::probe_again(&self.api, &wanted, is_new).await {
            Err(error) if differs => return Err(Error::new(format!("{error}; the earlier keys stay in use"))),
            Ok(()) if differs => {}
            outcome => return outcome,
        }
        // Not `config/update`: it would make rclone lose track of the backend that the mount holds.
        let set = json!({"fs": store(self.number, &wanted), "command": "set", "opt": wanted.live_parameters()});
        self.api.call("backend/command", set).await?;
        tracing::info!("{} now uses its new keys and options", wanted.source.describe());
        self.in_use = wanted;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use serde_json::Value;

    use super::*;

    fn plan(address: &str, options: Value) -> Plan {
        let mut mount = json!({"name": "m", "mountPoint": address, "options": options});
        mount["options"]["access_key_id"] = "id".into();
        Plan::parse(&json!({"mounts": [mount]}).to_string()).unwrap()
    }

    #[test]
    fn only_keys_for_the_same_place_reach_a_running_mount() {
        let keyed = |secret: &str| json!({"secret_access_key": format!("/etc/fluid/secrets/{secret}/key")});
        let first = plan("s3://a", keyed("first"));
        let tuned = json!({"secret_access_key": "plain", "list_chunk": "7"});
        let read = |path: &std::path::Path| match path.iter().nth(4).and_then(|it| it.to_str()) {
            Some("first") => Ok("rotated".to_owned()),
            Some("second") => Ok("other".to_owned()),
            _ => Err(io::ErrorKind::NotFound.into()),
        };
        for (edit, expected) in [
            (None, "rotated"),
            (Some(plan("s3://a", keyed("second"))), "other"),
            (Some(plan("s3://a", tuned)), "plain"),
            (Some(plan("s3://a", keyed("not-mounted"))), "rotated"),
            (Some(plan("s3://elsewhere", keyed("second"))), "rotated"),
        ] {
            let in_use = Remote::resolve_with(&first.sources[0], |_| Ok("old".into())).unwrap();
            let mut mount = Mount { api: Api::default(), number: 0, source: in_use.source.clone(), in_use };
            let wanted = mount.wanted(edit.as_ref(), |source| Remote::resolve_with(source, read)).unwrap();
            assert_eq!(wanted.live_parameters()["secret_access_key"], expected);
            assert!(!wanted.parameters.contains_key("list_chunk"));
        }
    }
}
