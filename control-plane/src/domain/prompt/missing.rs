//! How a continuation says why the last turn did not finish its Work.

use harness_proto::{
    ids::Handle,
    text::{quoted, some_of},
};

const QUOTE_BYTES: usize = 2500;

pub fn no_report(work: Handle, uncommitted: &[String]) -> String {
    let files = match uncommitted {
        [] => String::new(),
        files => format!("These files are not committed:\n{}", quoted(&some_of(files, 20), QUOTE_BYTES)),
    };
    format!(
        "Your last turn ended with no RESULT line (one that starts with `RESULT:`, outside any code block), so {work} has not been submitted. If it is finished, end this turn \
         with its report; if not, carry on.\n{files}"
    )
}

pub fn partial(work: Handle) -> String {
    format!("You reported that {work} is partly done, so it has not been submitted. Carry on.\n")
}

pub fn edited(work: Handle) -> String {
    format!(
        "{work} was edited during your last turn, so your report was not acted on. Read it again below, and report again.\n"
    )
}

pub fn refused(work: Handle, cause: &str) -> String {
    format!(
        "Your report on {work} could not be acted on. Put this right, and report again:\n{}",
        quoted(cause, QUOTE_BYTES)
    )
}
