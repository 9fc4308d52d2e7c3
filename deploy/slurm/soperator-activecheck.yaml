# Soperator makes a CronJob of this, which submits the script on each worker. Copy the gpunode binary to
# /usr/local/bin in the jail, and take the <image> names from the ActiveChecks that the cluster already has.
apiVersion: slurm.nebius.ai/v1alpha1
kind: ActiveCheck
metadata:
  name: gpunode-nccl
  namespace: soperator
spec:
  name: gpunode-nccl
  slurmClusterRefName: soperator
  dependsOn: []
  checkType: slurmJob
  schedule: "0 */3 * * *"
  suspend: false
  failureReactions:
    drainSlurmNode:
      drainReasonPrefix: "[node_problem]"
  slurmJobSpec:
    eachWorkerJobs: true
    sbatchScript: |
      #!/bin/sh
      #SBATCH --exclusive
      #SBATCH --gpus-per-node=8
      #SBATCH --time=20
      #SBATCH --deadline=now+2hours

      # No chroot and no nvidia-smi: gpunode finds the driver wherever it is, and asks it who uses the GPUs.
      gpunode check cuda nccl --level standard --if-busy skip
      # Only a failed test may drain the worker, not a test that could not run.
      test $? != 1
    jobContainer:
      image: <slurm_check_job image>
      appArmorProfile: unconfined
      volumeMounts:
        - {name: jail, mountPath: /mnt/jail}
      volumes:
        - {name: jail, persistentVolumeClaim: {claimName: jail-pvc}}
    mungeContainer:
      image: <munge image>
      appArmorProfile: unconfined
