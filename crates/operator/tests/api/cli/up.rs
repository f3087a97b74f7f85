use anyhow::Result;
use serde_json::json;

use super::{offline, typed};
use crate::world::{bucket, in_lab, object};

#[test]
fn up_makes_a_pair_that_status_shows_and_touches_nothing_else() -> Result<()> {
    in_lab("typed", |lab| {
        let run = |line: &str| typed(&lab.plane.admin_kubeconfig(), &format!("-n typed {line}"));
        run("status")?.expect(0, &["No Datasets in namespace typed"]);
        let up = "up pics s3://bucket/pics --endpoint http://store:9000 --secret keys";
        run(up)?.expect(1, &["kubectl create secret generic keys -n typed --from-literal=access-key=..."]);
        lab.run(&["create", "secret", "generic", "keys", "--from-literal=id=a", "--from-literal=pass=b"])?;
        run(up)?.expect(1, &[r#"has no key "access-key"; it has ["id", "pass"]"#]);
        run("up 7up s3://bucket")?.expect(1, &["must start with a letter"]);
        assert_eq!(lab.names("datasets,thinruntimes")?, [""; 0]);

        let up = format!("{up} --secret-keys id,pass");
        run(&up)?.expect(0, &["Dataset typed/pics created", "is ready", "claimName: pics", "HostToContainer"]);
        assert!(lab.exists("pvc/pics")?);
        run(&format!("{up} --cache 50Gi"))?
            .expect(0, &["Dataset typed/pics unchanged", "ThinRuntime typed/pics changed"]);
        run(&format!("{up} --engine alluxio"))?.expect(1, &["is served by a ThinRuntime"]);
        run(&format!("{up} --writable"))?.expect(1, &["accessModes cannot change"]);
        run("up pics s3://bucket/pics")?.expect(1, &["would lose its option endpoint, Secret; give them again"]);
        run("up pics dataset://typed/other")?.expect(1, &["cannot become a reference"]);
        assert_eq!(lab.ready("dataset/pics")?["metadata"]["generation"], 1);
        run("up pics s3://bucket/pics --cache 50Gi --overwrite")?.expect(0, &["Dataset typed/pics changed"]);
        run("up view dataset://typed/pics --cache 1Gi")?.expect(1, &["has its source's store and cache"]);

        run("up view dataset://typed/pics/sub")?.expect(0, &["is ready", "claimName: view"]);
        lab.until("pvc/view", |it| it["status"]["phase"] == "Bound")?;
        let view = run("status view")?.expect(0, &["✓ Dataset typed/view  ready", "dataset://typed/pics/sub"]);
        assert!(!view.out.contains("FUSE"), "{}", view.out);

        lab.apply(object("Dataset", "theirs", bucket()))?;
        run("up theirs s3://other")?.expect(1, &["was not made by `forebay up`"]);
        assert_eq!(lab.unready("dataset/theirs", "No runtime")?["spec"], bucket());
        run("up slow s3://bucket --engine alluxio --timeout 1s")?.expect(1, &["is not ready after 1s"]);

        let table =
            run("status")?.expect(0, &["50GiB/node", "RuntimeNotFound", "For the cause: forebay status slow -n typed"]);
        assert!(table.out.starts_with("NAME ") && !table.out.contains('\x1b'));
        run("status theirs")?.expect(0, &["✗ Runtime  none\n  │    Cause: No runtime serves this Dataset"]);
        run("status lost")?.expect(1, &["there is no Dataset lost in namespace typed"]);
        let all = run("status -A -o json")?.expect(0, &[]).json();
        let pics = all["datasets"].as_array().unwrap().iter().find(|it| it["namespace"] == "typed").unwrap();
        assert_eq!([&pics["name"], &pics["ready"], &pics["engine"]], [&json!("pics"), &json!(true), &json!("thin")]);
        Ok(())
    })
}

#[test]
fn each_engine_uses_every_flag_of_a_dry_run() -> Result<()> {
    for engine in ["thin", "alluxio", "jindocache", "juicefs"] {
        let flags = "--cache 50Gi --secret keys --endpoint http://store:9000 --region north --writable --dry-run";
        let pair = offline(&format!("up pics s3://bucket --engine {engine} {flags}"), "")?.expect(0, &["quota: 50Gi"]);
        let rendered = offline("render -f -", &pair.out)?.expect(0, &["kind: DaemonSet", "ReadWriteMany"]);
        assert_eq!(pair.err + &rendered.err, "note: Secret default/keys is not in the files, and is taken to exist\n");
    }
    Ok(())
}
