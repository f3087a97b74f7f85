//! Keeps the figures of an engine with no master in status. Passes only read what background calls found.

use std::sync::Arc;
use std::time::{Duration, Instant};

use forebay_api::quantity::display_rounded;
use forebay_api::status::RuntimeStatus;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::failure::{Failure, next_poll};
use super::report::{COUNT_FAILED, note_no_figures, notice};
use super::serving::{CALCULATING, LONGEST_COUNT, Serving, cache_states, ready_pods};
use super::workloads::{FUSE, WORKER};
use crate::admin::{Master, Report, Survey, Totals};
use crate::objects::digest;
use crate::{Pass, Result};

const SURVEY: &str = "survey";
const COUNT: &str = "count";
/// Of each component. So the calls for one Dataset do not grow with the cluster.
const MOST_ASKED: usize = 16;
const POLLS_PER_COUNT: u32 = 3;
/// Counting may take this share of the time: one part in so many.
const COUNTING_SHARE: u32 = 20;

impl Serving<'_> {
    /// A failure leaves the last figures, and the Dataset ready: the pods' probes decide that.
    ///
    /// An edit, which `generation` tells of, can change the figures while the pods stay.
    pub fn survey(
        &self,
        survey: Arc<dyn Survey>,
        generation: i64,
        status: &mut RuntimeStatus,
        pass: &Pass,
    ) -> Result<()> {
        let [workers, fuses] = [WORKER, FUSE].map(|it| ready_pods(it, pass));
        let [workers, fuses] = [workers?, fuses?].map(|it| it.into_iter().take(MOST_ASKED).collect::<Vec<Pod>>());
        let pods: String = workers.iter().chain(&fuses).filter_map(Pod::uid).collect();
        let key = digest(&format!("{generation}/{pods}"));
        let [workers, fuses] = [workers, fuses].map(|it| it.iter().map(|pod| self.reach(pod)).collect::<Vec<Master>>());
        let counter = workers.first().map(|it| (it.clone(), true)).or(fuses.first().map(|it| (it.clone(), false)));
        let Some(counter) = counter else {
            [SURVEY, COUNT].into_iter().for_each(|it| pass.stop_background(it));
            note_no_figures(status);
            return Ok(());
        };
        let count_failure = self.recount(survey.clone(), counter, status, pass);

        let interval = self.settings.poll_interval;
        let repeat = |last: &Result<Option<Report>, Failure>| Some(next_poll(last, interval));
        let report = pass.in_background(SURVEY, &key, repeat, |last| {
            let (redactor, earlier) = (self.redactor.clone(), last.and_then(|it| it.clone().err()));
            async move {
                match survey.report(&workers, &fuses).await {
                    Ok(report) => Ok(report),
                    Err(error) => Err(Failure::new(error.to_string(), earlier, &redactor).await),
                }
            }
        });
        match report.as_deref() {
            Some(Ok(Some(it))) => {
                status.cache_states = cache_states(it, status.engine.as_ref().and_then(|it| it.ufs_bytes))
            }
            Some(Ok(None)) => note_no_figures(status),
            // Until the first answer after a restart, what status says is the best that is known.
            None => return Ok(()),
            Some(Err(_)) => {}
        }
        notice(status, COUNT_FAILED, count_failure.or(report.and_then(|it| (*it).clone().err())).map(|it| it.message));
        Ok(())
    }

    /// Again and again, since pods write to such a Dataset. Returns why the last count failed, if it did.
    fn recount(
        &self,
        survey: Arc<dyn Survey>,
        (pod, is_worker): (Master, bool),
        status: &mut RuntimeStatus,
        pass: &Pass,
    ) -> Option<Failure> {
        if self.layout.skips_count {
            status.engine = None;
            return None;
        }
        let pause = self.settings.poll_interval * POLLS_PER_COUNT;
        let repeat = |last: &Result<(Totals, Duration), Failure>| match last {
            Ok((_, took)) => Some(pause.max(*took * COUNTING_SHARE)),
            Err(failure) => Some(failure.retry_within(pause)),
        };
        let counted = pass.in_background(COUNT, pod.pod(), repeat, |last| {
            let (redactor, earlier) = (self.redactor.clone(), last.and_then(|it| it.clone().err()));
            let (pod, began) = (pod.clone().with_deadline(LONGEST_COUNT), Instant::now());
            async move {
                match survey.count(&pod, is_worker).await {
                    Ok(totals) => Ok((totals, began.elapsed())),
                    Err(error) => Err(Failure::new(error.to_string(), earlier, &redactor).await),
                }
            }
        });
        let engine = status.engine.get_or_insert_default();
        match counted.as_deref() {
            Some(Ok((totals, _))) => {
                (engine.ufs_total, engine.file_num) = (display_rounded(totals.bytes), totals.files.to_string());
                engine.ufs_bytes = i64::try_from(totals.bytes).ok();
            }
            _ if engine.ufs_total.is_empty() => {
                (engine.ufs_total, engine.file_num) = (CALCULATING.into(), CALCULATING.into())
            }
            _ => {}
        }
        counted.and_then(|it| (*it).clone().err())
    }
}
