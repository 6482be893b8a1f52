//! The one error type: a stable code, a sentence of cause and the next step.

use std::{collections::HashMap, error::Error as StdError, fmt::Display, iter::successors};

use tonic::Status;
use tonic_types::{ErrorDetails, StatusExt};

use crate::text::{clip, root_cause};

pub type Result<T, E = Error> = std::result::Result<T, E>;

const DOMAIN: &str = "harness";
const NEXT_STEP: &str = "next_step";
/// An error travels in HTTP/2 headers, which peers limit to 16 KiB after escaping.
const MOST_SENTENCE_BYTES: usize = 1500;

/// Why a call was refused. Over gRPC this is the `ErrorInfo` reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Code {
    AlreadyExists,
    AmbiguousRecipient,
    BudgetExhausted,
    CapabilityUnsupported,
    ClaimLost,
    DependencyCycle,
    EvidenceMissing,
    GateNotPassed,
    GenerationFenced,
    IdempotencyKeyReused,
    Internal,
    InvalidArgument,
    InvalidTransition,
    LimitExceeded,
    MemberBusy,
    NativeSessionMissing,
    NotAuthorized,
    NotFound,
    NotReady,
    PathsOverlap,
    RecoveryRequired,
    Retired,
    Unavailable,
    VersionConflict,
    WorkspaceDirty,
}

impl Code {
    fn grpc(self) -> tonic::Code {
        use tonic::Code as Grpc;
        match self {
            Self::AlreadyExists => Grpc::AlreadyExists,
            Self::AmbiguousRecipient | Self::ClaimLost | Self::VersionConflict => Grpc::Aborted,
            Self::Internal => Grpc::Internal,
            Self::EvidenceMissing | Self::IdempotencyKeyReused | Self::InvalidArgument | Self::Retired => {
                Grpc::InvalidArgument
            }
            Self::BudgetExhausted | Self::LimitExceeded => Grpc::ResourceExhausted,
            Self::GenerationFenced | Self::NotAuthorized => Grpc::PermissionDenied,
            Self::NotFound => Grpc::NotFound,
            Self::Unavailable => Grpc::Unavailable,
            Self::CapabilityUnsupported
            | Self::DependencyCycle
            | Self::GateNotPassed
            | Self::InvalidTransition
            | Self::MemberBusy
            | Self::NativeSessionMissing
            | Self::NotReady
            | Self::PathsOverlap
            | Self::RecoveryRequired
            | Self::WorkspaceDirty => Grpc::FailedPrecondition,
        }
    }

    pub fn http(self) -> http::StatusCode {
        use {http::StatusCode as Http, tonic::Code as Grpc};
        match self.grpc() {
            Grpc::Aborted | Grpc::AlreadyExists | Grpc::FailedPrecondition => Http::CONFLICT,
            Grpc::InvalidArgument => Http::BAD_REQUEST,
            Grpc::NotFound => Http::NOT_FOUND,
            Grpc::PermissionDenied => Http::FORBIDDEN,
            Grpc::ResourceExhausted => Http::TOO_MANY_REQUESTS,
            Grpc::Unavailable => Http::SERVICE_UNAVAILABLE,
            _ => Http::INTERNAL_SERVER_ERROR,
        }
    }

    /// An error with this code, its cause, and what the caller can do about it.
    pub fn because(self, cause: impl Into<String>, next_step: impl Into<String>) -> Error {
        Error { code: self, message: cause.into(), next_step: next_step.into(), numbers: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{code}: {message}")]
pub struct Error {
    pub code: Code,
    pub message: String,
    pub next_step: String,
    /// Figures that a program can act on, such as `current_version`.
    pub numbers: Vec<(String, i64)>,
}

impl Error {
    /// A failure that is nobody's input: a bug, or a fault of the machine.
    pub fn internal(cause: impl Display) -> Self {
        Code::Internal.because(format!("{cause:#}"), "Look at the log of the process that failed.")
    }

    pub fn unavailable(cause: impl Into<String>) -> Self {
        Code::Unavailable.because(
            cause,
            "Check that the control plane is running (`harness up` starts a local one), then try again.",
        )
    }

    pub fn with(mut self, name: &str, number: impl Into<i64>) -> Self {
        self.numbers.push((name.to_owned(), number.into()));
        self
    }

    pub fn number(&self, name: &str) -> Option<i64> {
        self.numbers.iter().find(|(key, _)| key == name).map(|(_, number)| *number)
    }

    /// Says which part of a larger input the error is about.
    pub fn within(mut self, place: impl Display) -> Self {
        self.message = format!("{place}: {}", self.message);
        self
    }

    /// Whether the same call may succeed later. If so, it may also have been applied already.
    pub fn retryable(&self) -> bool {
        self.code == Code::Unavailable
    }

    /// Explains a failure of the connection, as opposed to an answer from the other end.
    pub fn from_transport(error: &(dyn StdError + 'static)) -> Self {
        match successors(Some(error), |&error| error.source()).find_map(|error| error.downcast_ref::<Self>())
        {
            Some(ours) => ours.clone(),
            None => Self::unavailable(format!("the connection failed: {}", root_cause(error))),
        }
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let mut metadata: HashMap<String, String> =
            error.numbers.into_iter().map(|(name, number)| (name, number.to_string())).collect();
        metadata.insert(NEXT_STEP.to_owned(), clip(&error.next_step, MOST_SENTENCE_BYTES).into_owned());
        let details = ErrorDetails::with_error_info(error.code.to_string(), DOMAIN, metadata);
        Self::with_error_details(error.code.grpc(), clip(&error.message, MOST_SENTENCE_BYTES), details)
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        if let Some(mut info) = status.get_details_error_info().filter(|info| info.domain == DOMAIN) {
            return Self {
                code: info.reason.parse().unwrap_or(Code::Internal),
                message: status.message().to_owned(),
                next_step: info.metadata.remove(NEXT_STEP).unwrap_or_default(),
                numbers: info.metadata.into_iter().filter_map(|(k, v)| Some((k, v.parse().ok()?))).collect(),
            };
        }
        match (status.code(), status.source()) {
            (tonic::Code::OutOfRange, _) => {
                Code::LimitExceeded.because(status.message(), "Send less at once.")
            }
            (tonic::Code::Unimplemented, _) => Code::CapabilityUnsupported
                .because("the other end does not know this call", "Run the same version of Harness on both."),
            (_, Some(source)) => Self::from_transport(source),
            (_, None) => Self::unavailable(format!("the connection failed: {}", status.message())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_crosses_grpc_whole() {
        let error = Code::VersionConflict.because("W1 は version 4", "Reread it.").with("current_version", 4);
        assert_eq!(Error::from(Status::from(error.clone())), error);
    }

    #[test]
    fn a_status_that_is_not_ours_may_be_retried() {
        assert!(Error::from(Status::unknown("connection reset")).retryable());
    }
}
