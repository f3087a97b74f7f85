# A read-only cache of S3 buckets, made of rclone alone. Only the master has the credentials and calls the store.
# Each worker keeps a copy of what is read through it, and each client reads from any worker.
apiVersion: data.fluid.io/v1alpha1
kind: CacheRuntimeClass
metadata: {name: rclone-mirror}
fileSystemType: rclone
topology:
  master:
    service: {headless: {}}
    dependencies:
      extraResources: {configMaps: [{name: scripts, mountPath: /scripts}]}
    executionEntries:
      mountUFS: {command: [sh, /scripts/mount.sh], timeout: 60}
    template:
      spec:
        automountServiceAccountToken: false
        containers:
          - name: master
            image: docker.io/rclone/rclone:1.73.3
            command: [sh, /scripts/master.sh]
            ports: [{name: http, containerPort: 8080}]
  worker:
    service: {headless: {}}
    dependencies:
      secretMount: {enabled: false}
      extraResources: {configMaps: [{name: scripts, mountPath: /scripts}]}
    executionEntries:
      reportSummary: {command: [sh, /scripts/summary.sh]}
    template:
      spec:
        automountServiceAccountToken: false
        containers:
          - name: worker
            image: docker.io/rclone/rclone:1.73.3
            command: [sh, /scripts/worker.sh]
            terminationMessagePolicy: FallbackToLogsOnError
            ports: [{name: http, containerPort: 8080}]
            readinessProbe: {tcpSocket: {port: http}, periodSeconds: 2}
  client:
    template:
      spec:
        automountServiceAccountToken: false
        containers:
          - name: client
            image: docker.io/rclone/rclone:1.73.3
            command: [rclone, mount, ":http:", $(FLUID_RUNTIME_MOUNT_PATH)]
            args: [--read-only, --allow-other, --allow-non-empty, --dir-cache-time=5s]
            env:
              - {name: RCLONE_HTTP_URL, value: "http://svc-$(FLUID_DATASET_NAME)-worker:8080"}
dataOperationSpecs:
  - {name: DataLoad, command: [sh, /scripts/load.sh], pathSeparator: "\n"}
extraResources:
  configMaps:
    - name: scripts
      data:
        # The image has no jq. This prints each value of runtime.json as KEY<tab>VALUE, such as mounts/0/path.
        flatten.awk: |
          { text = text $0 }
          END {
            while (match(text, /"([^"\\]|\\.)*"|[][{},:]|[^][{},:" ]+/)) {
              token = substr(text, RSTART, RLENGTH)
              text = substr(text, RSTART + RLENGTH)
              if (token == "{" || token == "[") { is_list[++depth] = token == "["; key[depth] = 0 }
              else if (token == "}" || token == "]") depth--
              else if (token == ",") { if (is_list[depth]) key[depth]++ }
              else if (substr(text, 1, 1) == ":") key[depth] = unquote(token)
              else if (token != ":") {
                path = key[1]
                for (i = 2; i <= depth; i++) path = path "/" key[i]
                print path "\t" unquote(token)
              }
            }
          }
          function unquote(token,  plain, i, c) {
            if (token !~ /^"/) return token
            for (i = 2; i < length(token); i++) {
              c = substr(token, i, 1)
              if (c == "\\" && !index("\"\\", c = substr(token, ++i, 1))) exit 1
              plain = plain c
            }
            return plain
          }
        common.sh: |
          set -eu
          fail() { echo "$1" >&2; exit 1; }
          config=$(awk -f /scripts/flatten.awk "$FLUID_RUNTIME_CONFIG_PATH") || fail "a setting has a control character"
          get() { printf '%s\n' "$config" | sed -n "s|^$1\t||p"; }
          quota_bytes() {
            get worker/tieredStoreLevels/0/quotas/0 | awk '{
              unit = $0; sub(/^[0-9.]+/, "", unit)
              power = unit == "" ? 0 : index("KMGTPE", toupper(substr(unit, 1, 1)))
              for (bytes = $0 + 0; power-- > 0;) bytes *= unit ~ /i$/ ? 1024 : 1000
              printf "%.0f", bytes
            }'
          }
          # Sets the remote mN for each mount, with its options under rclone's names, and the remote `all` over them.
          load_remotes() {
            upstreams='' paths='' n=0
            while address=$(get "mounts/$n/mountPoint") && [ -n "$address" ]; do
              path=$(get "mounts/$n/path")
              case $address in *\"*) fail "$path: remove the quote from the address" ;; s3://*) ;; *) fail "$path: write an s3:// address" ;; esac
              case $path in / | /*/* | *[\"\\=]*) fail "$path: mount it in a plain folder at the top" ;; esac
              export "RCLONE_CONFIG_M${n}_PROVIDER=$([ -z "$(get "mounts/$n/options/endpoint")" ] && echo AWS || echo Other)"
              odd=$(printf '%s\n' "$config" | sed -En "s#^mounts/$n/(options|encryptOptions)/([^\t]*[^a-z0-9_\t][^\t]*)\t.*#\2#p")
              [ -z "$odd" ] || fail "$path: write the option $odd as rclone names it, such as access_key_id"
              for name in $(printf '%s\n' "$config" | sed -En "s#^mounts/$n/(options|encryptOptions)/([a-z0-9_]+)\t.*#\2#p"); do
                file=$(get "mounts/$n/encryptOptions/$name")
                value=$(if [ -n "$file" ]; then cat "$file"; else get "mounts/$n/options/$name"; fi)
                export "RCLONE_CONFIG_M${n}_$(echo "$name" | tr a-z A-Z)=$value"
              done
              export "RCLONE_CONFIG_M${n}_TYPE=s3"
              upstreams="$upstreams${upstreams:+ }\"${path#/}=m$n:${address#s3://}\""
              paths="$paths${paths:+,}\"$path\""
              n=$((n + 1))
            done
            export RCLONE_CONFIG_ALL_TYPE=combine RCLONE_CONFIG_ALL_UPSTREAMS="$upstreams"
          }
          export RCLONE_CONFIG=/dev/null
        master.sh: |
          trap 'exit 0' TERM
          while :; do
            sh -c '. /scripts/common.sh; load_remotes; exec rclone serve http all: --read-only --addr=:8080 --dir-cache-time=5s' &
            echo $! >/tmp/server.pid
            wait $! || sleep 1
          done
        # Checks each source, and then has master.sh start a server with the present mounts and credentials.
        mount.sh: |
          . /scripts/common.sh
          [ "$(get master/replicas)" = 1 ] || fail "these masters share no state; set spec.master.replicas to 1"
          load_remotes
          for i in $(seq 0 $((n - 1))); do
            address=$(get "mounts/$i/mountPoint")
            rclone lsd "m$i:${address#s3://}" --retries=1 --low-level-retries=2 >/dev/null ||
              fail "cannot list $address; check the bucket, the endpoint and the keys"
          done
          old=$(cat /tmp/server.pid)
          kill "$old" 2>/dev/null || true
          while [ "$(cat /tmp/server.pid)" = "$old" ]; do sleep 0.2; done
          until wget -q -O /dev/null http://127.0.0.1:8080/ 2>/dev/null; do sleep 0.2; done
          echo "{\"mounted\": [$paths]}"
        worker.sh: |
          . /scripts/common.sh
          cache=$(get worker/tieredStoreLevels/0/mountPaths/0)
          [ -n "$cache" ] || fail "give the CacheRuntime a level in spec.worker.tieredStore"
          exec rclone serve http :http: "--http-url=http://$(get master/service/name):8080" --read-only --addr=:8080 \
            --dir-cache-time=5s --vfs-cache-mode=full --vfs-cache-max-age=1y "--cache-dir=$cache" "--vfs-cache-max-size=$(quota_bytes)B"
        # The figures of one worker.
        summary.sh: |
          . /scripts/common.sh
          kib=$(du -sk "$(get worker/tieredStoreLevels/0/mountPaths/0)/vfs" 2>/dev/null | cut -f1)
          echo "{\"cached\": \"${kib:-0}Ki\", \"cacheCapacity\": \"$(quota_bytes)\"}"
        # A client may read from any worker, so each gets a copy. Exit code 3 says that another attempt would not help.
        load.sh: |
          . /scripts/common.sh
          give_up() { echo "$1" >/dev/termination-log; exit 3; }
          set -f
          IFS='
          '
          total=0
          for path in $FLUID_DATALOAD_DATA_PATH; do
            size=$(rclone size --json ":http:$path" "--http-url=http://$(get master/service/name):8080") ||
              { [ $? = 3 ] && give_up "$path does not exist" || exit 1; }
            total=$((total + $(echo "$size" | sed 's/.*"bytes":\([0-9]*\).*/\1/')))
          done
          [ "$total" -le "$(quota_bytes)" ] || give_up "nothing was loaded: the targets take $total bytes, and a worker holds $(quota_bytes)"
          for i in $(seq 0 $(($(get worker/replicas) - 1))); do
            for path in $FLUID_DATALOAD_DATA_PATH; do
              rclone cat --discard ":http:$path" "--http-url=http://$(get worker/name)-$i.$(get worker/service/name):8080" || exit 1
            done
          done
---
apiVersion: data.fluid.io/v1alpha1
kind: Dataset
metadata: {name: demo}
spec:
  placement: Shared
  mounts:
    - name: data
      mountPoint: s3://demo
      options: {endpoint: "http://minio.storage.svc:9000"}
      encryptOptions:
        - {name: access_key_id, valueFrom: {secretKeyRef: {name: s3-keys, key: access-key}}}
        - {name: secret_access_key, valueFrom: {secretKeyRef: {name: s3-keys, key: secret-key}}}
---
apiVersion: data.fluid.io/v1alpha1
kind: CacheRuntime
metadata: {name: demo}
spec:
  runtimeClassName: rclone-mirror
  worker:
    replicas: 2
    tieredStore: {levels: [{hostPath: {paths: [/var/cache/forebay], quotas: [10Gi]}}]}
