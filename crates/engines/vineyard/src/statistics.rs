//! The store's statistics, from each worker.

use async_trait::async_trait;
use forebay_api::quantity::display_rounded;
use forebay_core::Result;
use forebay_core::admin::{MAX_SURVEYED_PODS, PodClient, Report, Survey, Totals, unparsable};

use crate::names::{Role, program};
use crate::plan::Usage;

pub(crate) struct WorkerStatistics {
    pub replicas: u64,
}

#[async_trait]
impl Survey for WorkerStatistics {
    async fn report(&self, workers: &[PodClient], _fuses: &[PodClient]) -> Result<Option<Report>> {
        if workers.is_empty() {
            return Ok(None);
        }
        let command = program("report");
        let command: Vec<&str> = command.iter().map(String::as_str).collect();
        let mut sums = [0_u64; 3];
        for worker in workers {
            let text = worker.run(&Role::Worker.container(), &command).await?;
            let Usage { limit, used, spilled } =
                serde_json::from_str(&text).map_err(|_| unparsable("report", "memory usage", &text))?;
            sums.iter_mut().zip([limit, used, spilled]).for_each(|(sum, bytes)| *sum = sum.saturating_add(bytes));
        }
        if workers.len() == MAX_SURVEYED_PODS {
            // They are a sample, and stand for the others too.
            sums = sums.map(|sum| (sum / workers.len() as u64).saturating_mul(self.replicas));
        }
        let [limit, used, spilled] = sums;
        let mut report = Report::new(limit, used);
        report.statistics.insert("spilled".into(), display_rounded(spilled));
        Ok(Some(report))
    }

    /// There is no source, and so no file.
    async fn count(&self, _pod: &PodClient, _is_worker: bool) -> Result<Totals> {
        Ok(Totals::default())
    }
}
