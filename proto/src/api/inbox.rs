//! One inbox out of a person's several.

use crate::v1::ReadInboxResponse;

impl ReadInboxResponse {
    pub fn absorb(&mut self, more: Self) {
        self.messages.extend(more.messages);
        self.work_deliveries.extend(more.work_deliveries);
        self.alerts.extend(more.alerts);
        (self.unread, self.has_more) = (self.unread + more.unread, self.has_more || more.has_more);
    }
}
