//! Why a reconcile stopped, classified by what will get it going again.

use std::fmt::Display;

use forebay_api::Condition;

/// The result of a step of a reconcile.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The reason of [`Error::invalid`].
pub const INVALID_SPEC: &str = "InvalidSpec";

/// What a condition says about a problem.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Cause {
    /// A short, stable name.
    pub reason: &'static str,
    /// The object, the field and the fix. It is shown to users, so it holds no secret.
    pub message: String,
    /// The kind of the object to correct, if the cause is in one.
    pub involved_kind: Option<String>,
}

impl Cause {
    /// A cause with this reason and message.
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), involved_kind: None }
    }

    /// The same cause, which is in an object of this kind.
    #[must_use]
    pub fn involving(self, kind: impl Display) -> Self {
        Self { involved_kind: Some(kind.to_string()), ..self }
    }

    /// The `Ready` condition of an object that has this problem.
    pub fn not_ready(&self) -> Condition {
        let mut condition = Condition::new(Condition::READY, false, self.reason, &self.message);
        condition.involved_kind = self.involved_kind.clone().unwrap_or_default();
        condition
    }
}

/// Why a reconcile stopped.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Someone must change something. Reported at once; retried when a watched object changes.
    #[error(transparent)]
    Stalled(Cause),
    /// It may resolve by itself. Reported once it has lasted a second; retried when a watched object changes.
    #[error(transparent)]
    Waiting(Cause),
    /// A call failed. Reported at once; retried with exponential backoff.
    #[error(transparent)]
    Transient(Cause),
    /// An object changed after it was read. Retried, and not reported.
    #[error("the object changed while it was being updated")]
    Conflict,
}

impl Error {
    /// See [`Error::Stalled`].
    pub fn stalled(reason: &'static str, message: impl Into<String>) -> Self {
        Self::Stalled(Cause::new(reason, message))
    }

    /// See [`Error::Waiting`].
    pub fn waiting(reason: &'static str, message: impl Into<String>) -> Self {
        Self::Waiting(Cause::new(reason, message))
    }

    /// See [`Error::Transient`].
    pub fn transient(reason: &'static str, message: impl Into<String>) -> Self {
        Self::Transient(Cause::new(reason, message))
    }

    /// A field of a user's object is wrong. `problem` says how, and what to write instead.
    pub fn invalid(object: impl Display, field: impl Display, problem: impl Display) -> Self {
        Self::stalled_on(INVALID_SPEC, object, format!("{field}: {problem}"))
    }

    /// Someone must change `object`, which reads like an [`crate::ObjectId`]: its kind, and then its name.
    pub fn stalled_on(reason: &'static str, object: impl Display, problem: impl Display) -> Self {
        let object = object.to_string();
        let kind = object.split(' ').next().unwrap_or_default();
        Self::Stalled(Cause::new(reason, format!("{object}: {problem}")).involving(kind))
    }

    /// What to tell users; nothing for a conflict.
    pub fn cause(&self) -> Option<&Cause> {
        match self {
            Self::Stalled(cause) | Self::Waiting(cause) | Self::Transient(cause) => Some(cause),
            Self::Conflict => None,
        }
    }

    /// Classifies a failed API call. `action` reads like "creating ConfigMap lab/pics".
    pub fn from_api(action: impl Display, error: &kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if status.code == 409 => Self::Conflict,
            kube::Error::Api(status) => {
                let message = format!("{action}: {}", status.message);
                // A policy's refusal names no field, and may end with no change that a watch would show.
                let names_field =
                    status.details.iter().flat_map(|details| &details.causes).any(|cause| !cause.field.is_empty());
                match status.code {
                    422 if names_field => Self::stalled("Rejected", message),
                    400 | 413 | 422 => Self::transient("Rejected", message),
                    403 => Self::transient("Forbidden", message),
                    _ => Self::transient("ApiError", message),
                }
            }
            other => {
                // Of a failed connection, only the last cause says what happened.
                let mut message = format!("{action}: {other}");
                let causes = std::iter::successors(std::error::Error::source(other), |cause| cause.source());
                if let Some(root) = causes.last().map(ToString::to_string).filter(|root| !message.contains(root)) {
                    message = format!("{message}: {root}");
                }
                Self::transient("ApiError", message)
            }
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::transient("InternalError", format!("converting an object: {error}"))
    }
}
