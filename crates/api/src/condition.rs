//! Conditions, and the rule that keeps their timestamps still while nothing changes.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

/// Longer messages are cut, so that no input can bloat a status.
const MAX_MESSAGE_BYTES: usize = 2048;

crate::api_structs! {
    /// One aspect of an object's health.
    pub struct Condition {
        /// The aspect, such as Ready.
        #[serde_with(skip_apply)]
        #[serde(rename = "type")]
        pub type_: String,
        /// True, False or Unknown.
        #[serde_with(skip_apply)]
        pub status: String,
        /// A short, stable name for the cause.
        pub reason: String,
        /// The cause in words, with the fix where there is one.
        pub message: String,
        /// The kind of the object to correct, if the cause is in one.
        pub involved_kind: String,
        /// On a NodeConfig: the generation of the spec that this is about.
        pub observed_generation: Option<i64>,
        /// When the status last flipped.
        pub last_transition_time: Option<Time>,
        /// On a Dataset: when the status, reason or message last changed.
        pub last_update_time: Option<Time>,
        /// On a runtime: when the present status was first seen.
        pub last_probe_time: Option<Time>,
    }
}

impl Condition {
    /// The type that `kubectl wait --for=condition=Ready` reads.
    pub const READY: &str = "Ready";

    /// A condition with no timestamps; they are added when it is set.
    pub fn new(type_: &str, holds: bool, reason: &str, message: impl Into<String>) -> Self {
        let mut message: String = message.into();
        if message.len() > MAX_MESSAGE_BYTES {
            message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
            message.push_str("...");
        }
        Self {
            type_: type_.into(),
            status: if holds { "True" } else { "False" }.into(),
            reason: reason.into(),
            message,
            ..Self::default()
        }
    }

    /// Whether the status is `True`.
    pub fn holds(&self) -> bool {
        self.status == "True"
    }

    /// The condition of this type, if there is one.
    pub fn find<'a>(conditions: &'a [Self], type_: &str) -> Option<&'a Self> {
        conditions.iter().find(|condition| condition.type_ == type_)
    }

    /// The `Ready` condition of `after`, if its status or message differs from that of `before`.
    pub fn changed_ready<'a>(before: &[Self], after: &'a [Self]) -> Option<&'a Self> {
        let new = Self::find(after, Self::READY)?;
        let old = Self::find(before, Self::READY);
        old.is_none_or(|old| old.status != new.status || old.message != new.message).then_some(new)
    }

    /// Puts this into `conditions`, in the place of the one of its type. Times move only if the status does.
    pub fn set_in(mut self, conditions: &mut Vec<Self>) {
        match Self::find(conditions, &self.type_).filter(|old| old.status == self.status) {
            Some(old) => {
                self.last_transition_time = old.last_transition_time.clone();
                self.last_probe_time = old.last_probe_time.clone();
            }
            None => {
                self.last_transition_time = Some(now());
                self.last_probe_time = self.last_transition_time.clone();
            }
        }
        self.replace_in(conditions);
    }

    /// Like [`Self::set_in`], with a Dataset's `lastUpdateTime` in the place of `lastProbeTime`.
    pub(crate) fn update_in(mut self, conditions: &mut Vec<Self>) {
        let old = Self::find(conditions, &self.type_).filter(|old| old.status == self.status);
        if old.is_some_and(|old| {
            (&old.reason, &old.message, &old.involved_kind) == (&self.reason, &self.message, &self.involved_kind)
        }) {
            return;
        }
        self.last_update_time = Some(now());
        self.last_transition_time = match old {
            Some(old) => old.last_transition_time.clone(),
            None => self.last_update_time.clone(),
        };
        self.replace_in(conditions);
    }

    fn replace_in(self, conditions: &mut Vec<Self>) {
        match conditions.iter_mut().find(|old| old.type_ == self.type_) {
            Some(old) => *old = self,
            None => conditions.push(self),
        }
    }
}

fn now() -> Time {
    Time(jiff::Timestamp::now())
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONG_AGO: Option<Time> = Some(Time(jiff::Timestamp::UNIX_EPOCH));

    fn old() -> Vec<Condition> {
        let mut ready = Condition::new("Ready", true, "Up", "up");
        ready.last_transition_time = LONG_AGO;
        ready.last_probe_time = LONG_AGO;
        vec![ready, Condition::new("Other", true, "", "")]
    }

    #[test]
    fn a_new_message_moves_no_time_and_keeps_the_order() {
        let mut conditions = old();
        Condition::new("Ready", true, "Up", "partly up").set_in(&mut conditions);
        assert_eq!(conditions.len(), 2);
        assert_eq!(conditions[0].message, "partly up");
        assert_eq!(conditions[0].last_transition_time, LONG_AGO);
        assert_eq!(conditions[0].last_probe_time, LONG_AGO);
    }

    #[test]
    fn a_flip_moves_the_times() {
        let mut conditions = old();
        Condition::new("Ready", false, "Down", "down").set_in(&mut conditions);
        assert!(conditions[0].last_transition_time > LONG_AGO);
        assert!(conditions[0].last_probe_time > LONG_AGO);
    }

    #[test]
    fn a_datasets_update_time_moves_only_on_a_change() {
        let mut conditions = old();
        Condition::new("Ready", true, "Up", "up").update_in(&mut conditions);
        assert_eq!(conditions, old());
        Condition::new("Ready", true, "Up", "still up").update_in(&mut conditions);
        assert!(conditions[0].last_update_time > LONG_AGO);
        assert_eq!(conditions[0].last_transition_time, LONG_AGO);
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        let condition = Condition::new("Ready", false, "", "€".repeat(5000));
        assert_eq!(condition.message, format!("{}...", "€".repeat(682)));
    }
}
