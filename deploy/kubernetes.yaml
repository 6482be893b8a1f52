# Two replicas of the control plane, on a PostgreSQL of yours. Set the image, run `harness server init`, and make the
# Secret `harness`, with HARNESS_DATABASE_URL and HARNESS_SECRET in it: see docs/deploy.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: harness
  labels:
    app.kubernetes.io/name: harness
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: harness
  template:
    metadata:
      labels:
        app.kubernetes.io/name: harness
    spec:
      automountServiceAccountToken: false
      # They would put variables named HARNESS_* among the replica's settings.
      enableServiceLinks: false
      # It must exceed --drain-seconds plus the 6 seconds that calls under way get.
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: harness
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: server
          image: registry.example/harness:0.1.0
          args:
            - server
            - run
            - --listen=0.0.0.0:7420
            - --metrics-listen=0.0.0.0:7421
            # It serves on after SIGTERM, until the load balancer has stopped sending it connections.
            - --drain-seconds=15
          envFrom:
            - secretRef:
                name: harness
          ports:
            - name: api
              containerPort: 7420
            - name: metrics
              containerPort: 7421
          # A replica migrates the schema as it starts. This allows five minutes for that.
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 2
            failureThreshold: 150
          # /healthz ignores PostgreSQL, whose outage no restart would mend.
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 2
          # A starting point: size them by what you see.
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: harness
spec:
  maxUnavailable: 1
  # While PostgreSQL is away no replica is ready, and that should not hold up a machine's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: harness
---
# Plain TCP: mTLS ends in the replica, which takes the caller's identity from it. Nothing in front may end TLS.
# The metrics port asks for no login, so it is not here; scrape the pods.
apiVersion: v1
kind: Service
metadata:
  name: harness
  labels:
    app.kubernetes.io/name: harness
spec:
  type: LoadBalancer
  selector:
    app.kubernetes.io/name: harness
  ports:
    - name: api
      protocol: TCP
      port: 7420
      targetPort: api
