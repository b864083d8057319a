# Add this to your own values. Put the host before those that you have, as a Service's URL is its first mount.
settings:
  shared-hosts:
    - host: localhost
      url: http://localhost:30080
      path-template: '/{{index .Labels "flyte.org/project"}}/{{index .Labels "flyte.org/domain"}}/{{index .Labels "flyte.org/app-name"}}'
      final-slash: optional
services:
  # The gateway on port 30080 of every node.
  public: {type: NodePort, nodePorts: {http: 30080}, externalTrafficPolicy: Cluster}
