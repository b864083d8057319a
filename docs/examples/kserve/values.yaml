# Add this to your own values. Put the host before those that you have, as a Service's URL is its first mount.
settings:
  shared-hosts:
    - host: models.example.com
      path-template: '/{{.Namespace}}/{{index .Labels "serving.kserve.io/inferenceservice"}}'
      precedence: {label: component, values: [transformer, predictor]}
      final-slash: optional
