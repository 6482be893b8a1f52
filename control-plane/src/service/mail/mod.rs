//! Messages, inboxes and notifications.

mod inbox;
mod message;
mod notification;
