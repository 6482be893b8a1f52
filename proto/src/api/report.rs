//! What a daemon and the control plane must agree on about reports.

use crate::v1::{ReportRequest, report_request::Report};

impl ReportRequest {
    /// Whether a second copy changes nothing, even with no receipt of the first.
    pub fn is_repeatable(&self) -> bool {
        matches!(self.report, Some(Report::TurnStarted(_) | Report::TurnProgress(_) | Report::TurnEnded(_)))
    }
}
