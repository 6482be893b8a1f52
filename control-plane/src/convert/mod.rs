//! Between the API's messages and the rules' own types: `parse` on the way in; on the way out, `view` for
//! clients and `desired` for Nodes.

pub mod desired;
pub mod parse;
pub mod view;
