templates: [/etc/alertmanager/*.tmpl]
receivers:
  - name: default-receiver
route: {receiver: default-receiver, group_wait: 10s, group_interval: 5m, repeat_interval: 3h}
