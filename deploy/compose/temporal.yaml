# By default the server looks for new tasks 20 times a second, which is most of a step's time.
history.transferProcessorMaxPollRPS:
  - value: 10000
system.enableActivityEagerExecution:
  - value: true
