//! A failed call in the form that assertions compare.

use std::fmt::Debug;

use msgrpc::{Code, Failure};

use crate::PlantError;

/// The code of a failed call, and what it says about the method.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The method certainly did not run.
    NotRun(Code),
    /// It may have.
    MayHaveRun(Code),
}

/// Panics if the call succeeded.
#[track_caller]
pub fn verdict<T: Debug>(result: Result<T, impl Into<Failure<PlantError>>>) -> Verdict {
    let failure = result.map_err(Into::into).expect_err("the call succeeded");
    println!("failed with {failure}");
    if failure.may_have_run() { Verdict::MayHaveRun(failure.code()) } else { Verdict::NotRun(failure.code()) }
}
