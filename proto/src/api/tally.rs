//! A check's rules and its tally, to protobuf and from it.

use crate::{
    tally::{Rules, Scrutiny, Tally},
    v1,
};

impl From<Rules> for v1::Rules {
    fn from(Rules { scrutiny, with_base, is_flaky }: Rules) -> Self {
        let scrutiny = match scrutiny {
            Scrutiny::Once => v1::Scrutiny::Once,
            Scrutiny::Usual => v1::Scrutiny::Usual,
            Scrutiny::Suspect => v1::Scrutiny::Suspect,
            Scrutiny::Wary => v1::Scrutiny::Wary,
            Scrutiny::Again => v1::Scrutiny::Again,
        };
        Self { scrutiny: scrutiny.into(), with_base, is_flaky }
    }
}

impl From<v1::Rules> for Rules {
    fn from(rules: v1::Rules) -> Self {
        let scrutiny = match rules.scrutiny() {
            v1::Scrutiny::Once => Scrutiny::Once,
            v1::Scrutiny::Usual | v1::Scrutiny::Unspecified => Scrutiny::Usual,
            v1::Scrutiny::Suspect => Scrutiny::Suspect,
            v1::Scrutiny::Wary => Scrutiny::Wary,
            v1::Scrutiny::Again => Scrutiny::Again,
        };
        Self { scrutiny, with_base: rules.with_base, is_flaky: rules.is_flaky }
    }
}

impl From<Tally> for v1::Tally {
    fn from(Tally { passes, failures, base_passes, base_failures }: Tally) -> Self {
        Self { passes, failures, base_passes, base_failures }
    }
}

impl From<v1::Tally> for Tally {
    fn from(tally: v1::Tally) -> Self {
        let [passes, failures, base_passes, base_failures] =
            [tally.passes, tally.failures, tally.base_passes, tally.base_failures].map(|runs| runs.min(1000));
        Self { passes, failures, base_passes, base_failures }
    }
}
