# Add this to your own values. Helm replaces a list whole, so put the host beside those that you have.
settings:
  shared-hosts:
    - host: models.example.com
      path-template: '/{{.Namespace}}/{{index .Labels "serving.kserve.io/inferenceservice"}}'
      precedence: {label: component, values: [transformer, predictor]}
      final-slash: optional
