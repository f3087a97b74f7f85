//! DataBackup: saves the metadata of a Dataset's master. An engine says how, in `Layout::metadata_backup`.
//!
//! The backup is made on the master's own disk, and its volume is in another pod. So the operator relays it between the
//! two, and the masters need no volume, port or restart for it.

mod pod;
mod relay;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use forebay_api::backup::{DataBackup, Location};
use forebay_api::operation::OperationStatus;
use forebay_controller::{Context, Error, ReadContext, Reader, Result};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::ResourceExt;
use kube::api::ApiResource;

use self::relay::Source;
use crate::lifecycle::{DataOperation, Operation, Run, Scope, Words, Workload, job, messages};

const FIELD: &str = "spec.backupPath";
/// On the Job: its `spec.backupPath`, since that of a Cron backup may be edited while it runs.
const PATH_ANNOTATION: &str = "forebay.io/backup-path";
const RELAY_TASK: &str = "relay";
/// A pod that has been sent its backup ends well within this time. One that has not gets another.
const RELAY_INTERVAL: Duration = Duration::from_secs(15);

pub(crate) struct Backup {
    /// Forebay's own image, which has the program that writes.
    image: String,
}

impl Backup {
    pub fn new(image: &str) -> Self {
        Self { image: image.into() }
    }
}

#[async_trait]
impl DataOperation for Backup {
    type Resource = DataBackup;
    type Request = Location;
    type Plan = Workload;

    const WORDS: Words = Words {
        noun: "backup",
        pod_noun: "backup",
        release: "backup",
        job_suffix: "job",
        role: "databackup",
        running: "Saving",
        not_running: "BackupNotRunning",
        failed: forebay_backup::FAILED,
    };

    fn validate(backup: &DataBackup) -> Result<Location> {
        let operation = Operation::of(backup);
        let spec = &backup.spec;
        if spec.run_as.iter().flat_map(|user| [user.uid, user.gid]).any(|id| !pod::IDS.contains(&id)) {
            return Err(operation.invalid("spec.runAs", format!("write a uid and a gid from 0 to {}", pod::IDS.end())));
        }
        Location::parse(&spec.backup_path, &spec.dataset)
            .map_err(|problem| Error::stalled("PathNotSupported", format!("{}: {FIELD}: {problem}", operation.id)))
    }

    async fn plan(&self, backup: &DataBackup, location: Location, scope: &mut Scope<'_>) -> Result<Workload> {
        let operation = scope.operation;
        if let Some(source) = scope.reference()? {
            let problem = format!("{} has no metadata of its own; back up its source, {source}", operation.dataset);
            return Err(operation.unsupported(problem));
        }
        let runtime = scope.runtime().await?;
        let Some(source) = Source::of(&runtime) else {
            return Err(operation.unsupported(format!(
                "the {} engine of {} cannot back up its metadata; only Alluxio can",
                runtime.label_name, operation.dataset
            )));
        };
        match &location.pvc {
            Some(pvc) => require_pvc(pvc, operation, scope.context).await?,
            None => scope.settings.check_tenant_host_path(&operation.id, FIELD, &location.directory)?,
        }

        let mut pod = pod::build(&backup.spec, &location, &runtime, &self.image)?;
        pod.service_account_name = scope.settings.platform.loader_account().await?;
        let job = job::retrying(1, pod::CONTAINER);
        let mut workload = scope.names(runtime.label_name).workload(Vec::new(), job, pod, None);
        workload.job.annotations_mut().insert(PATH_ANNOTATION.into(), backup.spec.backup_path.clone());
        scope.context.with_state(|known: &mut Option<Arc<Source>>| *known = Some(Arc::new(source)));
        Ok(workload)
    }

    async fn build(
        &self,
        _: &DataBackup,
        workload: Workload,
        _: &mut OperationStatus,
        _: &ReadContext,
    ) -> Result<Option<Workload>> {
        Ok(Some(workload))
    }

    /// Relays a backup to the Job's pod, once that runs.
    async fn supervise(&self, run: &Run, context: &Context) -> Error {
        let Some(pod) = run.pods.iter().find(|pod| job::pod_phase(pod) == "Running") else {
            context.stop_background(RELAY_TASK);
            return messages::running(run, context).await;
        };
        let name = pod.name_any();
        let Some(source) = context.with_state(|known: &mut Option<Arc<Source>>| known.clone()) else {
            let message = format!("Pod {name} waits for the Dataset's runtime; the Dataset's status says why");
            return Error::waiting(Self::WORDS.not_running, message);
        };
        let dataset = run.job.labels().get("targetDataset").cloned().unwrap_or_default();
        let work = |_: Option<&Result<()>>| relay::run(source, context.client().clone(), name.clone(), dataset);
        let last =
            context.run_in_background(RELAY_TASK, &pod.uid().unwrap_or_default(), |_| Some(RELAY_INTERVAL), work);
        match last.as_deref() {
            Some(Err(error)) => messages::retrying(run, &error.to_string()),
            _ => messages::running(run, context).await,
        }
    }

    fn describe_success(run: &Run, status: &mut OperationStatus) -> (String, String) {
        let path = run.job.annotations().get(PATH_ANNOTATION).cloned().unwrap_or_default();
        let node = run.pods.iter().find_map(job::node_name).filter(|_| path.starts_with("local://"));
        let place = node.map(|node| format!(" on node {node}")).unwrap_or_default();
        let message = format!("The metadata is saved in {path}{place}.");
        status.infos.insert("BackupLocationNodeName".into(), node.unwrap_or("NA").into());
        status.infos.insert("BackupLocationPath".into(), path);
        ("BackupSuccessful".into(), message)
    }
}

async fn require_pvc(name: &str, operation: &Operation, context: &ReadContext) -> Result<()> {
    let resource = ApiResource::erase::<PersistentVolumeClaim>(&());
    let pvc = context.json(&resource, &operation.id.namespace, name).await?;
    let message = || format!("{}: {FIELD}: PVC {name} does not exist; create it", operation.id);
    pvc.map(drop).ok_or_else(|| Error::waiting("ClaimNotUsable", message()))
}
