apiVersion: v2
name: cohortwatch
description: Workers that learn whether a production model is failing some group of people.
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.25.0-0"
