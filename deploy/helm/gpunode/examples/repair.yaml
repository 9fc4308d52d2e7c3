# Evict an unfit GPU's pods, reset it, test it and return it. A fault that needs a reboot waits for a person.
controller:
  enabled: true
  allow: {evict: true, reset: true}
