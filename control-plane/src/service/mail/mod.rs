//! Messages, inboxes and notifications.

pub mod inbox;
pub mod message;
pub mod notification;
