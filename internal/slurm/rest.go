package slurm

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// RESTPort is slurmrestd's, on the controller.
const RESTPort = 6820

// restUser has no rights in Slurm, as slurmrestd needs none: it holds no key, and passes each caller's token on.
const restUser = "daemon"

// A Pod may not call unshare, and a daemon that has just been executed shares nothing for that call to undo.
var restDaemon = link.Daemon{Name: "slurmrestd", Args: []string{
	"env", "SLURM_JWT=daemon", "SLURMRESTD_SECURITY=disable_unshare_sysv,disable_unshare_files",
	"slurmrestd", "-a", "rest_auth/jwt", "-u", restUser, "-g", restUser, fmt.Sprintf("0.0.0.0:%d", RESTPort),
}}

func tokenKeyPath(dir string) string { return dir + "/jwt.key" }

// keyFiles are the keys of slurmctld and slurmdbd, in dir.
func (c Config) keyFiles(dir string, key []byte) []link.File {
	files := []link.File{{Path: dir + "/slurm.key", Mode: 0o600, Content: key}}
	if c.Host.REST {
		files = append(files, link.File{Path: tokenKeyPath(dir), Mode: 0o600, Content: c.TokenKey})
	}
	return files
}

// tokenSettings make slurmctld or slurmdbd accept tokens. As on PCS, only a holder of the key can make one.
func (c Config) tokenSettings(dir string) Settings {
	if !c.Host.REST {
		return nil
	}
	return Settings{
		{"AuthAltTypes", "auth/jwt"},
		{"AuthAltParameters", withOptions(c.Settings.Get("AuthAltParameters"), "jwt_key="+tokenKeyPath(dir), "disable_token_creation")},
	}
}

func (c *Controller) startREST(ctx context.Context, config Config) error {
	// It serves accounting's routes only if there was accounting when it started.
	if err := c.keepWith(ctx, restDaemon, nil, config.Host.Accounting, restUser); err != nil {
		return err
	}
	return c.await(ctx, restDaemon, portIsOpen(RESTPort))
}

// HasUser reports whether the controller knows an account, as it must for a token to work.
func (c *Controller) HasUser(ctx context.Context, name string) (bool, error) {
	accounts, err := c.run(ctx, "getent", "passwd")
	return !strings.ContainsAny(name, ":\n") && strings.Contains("\n"+string(accounts), "\n"+name+":"), err
}

// Token returns what lets its bearer act as a user through slurmrestd.
func Token(key []byte, user string, issued, expires time.Time) (string, error) {
	claims := struct {
		jwt.RegisteredClaims
		User string `json:"sun"`
	}{jwt.RegisteredClaims{IssuedAt: jwt.NewNumericDate(issued), ExpiresAt: jwt.NewNumericDate(expires)}, user}
	return jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString(key)
}
