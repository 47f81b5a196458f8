package cloudinit

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"

	"github.com/muster-hpc/muster/internal/protocol/userdata"
)

// Main runs `muster agent cloud-config MODULE`, as a process of its own, so that a module has a deadline and output like any step.
func Main(args []string) error {
	if len(args) != 1 {
		return errors.New("usage: muster agent cloud-config MODULE")
	}
	userData, err := os.ReadFile(userDataPath)
	if err != nil {
		return err
	}
	config, module := userdata.Parse(userData).Config, userdata.Module(args[0])
	if !slices.Contains(config.Modules(), module) {
		return fmt.Errorf("%s has no work for a module named %q", userDataPath, module)
	}
	switch module {
	case userdata.ModuleFiles:
		return writeFiles(config.Files)
	case userdata.ModuleMounts:
		return addMounts(config.Mounts)
	case userdata.ModuleUsers:
		return addUsers(config)
	case userdata.ModulePackages:
		return installPackages(config)
	case userdata.ModuleDeferredFiles:
		return writeFiles(config.DeferredFiles)
	}
	return fmt.Errorf("the module %q is unknown", module)
}

func installPackages(c userdata.CloudConfig) error {
	var errs []error
	if c.Upgrade {
		errs = append(errs, run("yum", "upgrade", "-y"))
	}
	if len(c.Packages) > 0 {
		errs = append(errs, run("yum", append([]string{"install", "-y"}, c.Packages...)...))
	}
	return errors.Join(errs...)
}

// run runs a program with this process's output.
func run(name string, args ...string) error {
	cmd := exec.Command(name, args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}
