//! Between the API's messages and the rules' own types: `parse` on the way in, and `view` on the way out.

pub mod parse;
pub mod view;
