//! Counts the runs of a method whose result rises evenly, since a responder may refuse a request and run it all the same.

use super::trial::{Trial, Verdict};

impl Trial<'_> {
    /// By how much each run raises the result. `None` if the method does not count.
    pub async fn find_step(&self) -> Option<i64> {
        let [first, second, third] = [self.count().await?, self.count().await?, self.count().await?];
        second.checked_sub(first).filter(|step| *step > 0 && third.checked_sub(second) == Some(*step))
    }

    /// Fails a check that has passed, if the method ran more than `most_runs` times during it.
    pub async fn limit_runs(&self, most_runs: i64, check: impl Future<Output = Verdict>) -> Verdict {
        let Some(step) = self.step else { return check.await };
        let before = self.count().await;
        let verdict = check.await;
        let rise = self.count().await.zip(before).map(|(after, before)| after.saturating_sub(before));
        // The second count is a run too.
        if matches!(verdict, Verdict::Pass) && rise.is_some_and(|rise| rise / step > most_runs + 1) {
            return Verdict::Fail(
                "the count shows a further run, unless that was another caller's".to_owned(),
            );
        }
        verdict
    }

    async fn count(&self) -> Option<i64> {
        self.ask(self.request()).await.filter(|answer| answer.code().is_none())?.value()?.as_i64()
    }
}
